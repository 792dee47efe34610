// Holds optional work to a thousandth of the time. Any thread may call these.
#pragma once

#include "base/os/clock.h"

#include <stdatomic.h>

enum {
    ALLOWANCE_ONE_IN = 1000
};
// The budget starts with this much time's share saved up, since start-up needs more than the rest.
#define ALLOWANCE_CREDIT_NS (20 * NS_PER_SECOND)

// All zeros is the start.
struct allowance {
    _Atomic uint64_t paid_until_ns;
};

static inline bool allowance_is_spent(const struct allowance *allowance, uint64_t now_ns)
{
    return atomic_load(&allowance->paid_until_ns) > now_ns + ALLOWANCE_CREDIT_NS;
}

// The charge is capped, or one piece of work that was descheduled could use up an hour's budget.
static inline void allowance_charge(struct allowance *allowance, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t cost = min_u64((end_ns - start_ns) * ALLOWANCE_ONE_IN, ALLOWANCE_CREDIT_NS / 2);
    atomic_store(&allowance->paid_until_ns,
                 max_u64(atomic_load(&allowance->paid_until_ns), start_ns) + cost);
}
