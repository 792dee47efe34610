// Holds optional work to a thousandth of the time. Any thread may call these.
#pragma once

#include "base/os/clock.h"

#include <stdatomic.h>

enum {
    ALLOWANCE_ONE_IN = 1000
};
// The work may run this far ahead, for a program's start.
#define ALLOWANCE_CREDIT_NS (20 * NS_PER_SECOND)

// All zeros is the start.
struct allowance {
    _Atomic uint64_t paid_until_ns;
};

static inline bool allowance_is_spent(const struct allowance *allowance, uint64_t now_ns)
{
    return atomic_load(&allowance->paid_until_ns) > now_ns + ALLOWANCE_CREDIT_NS;
}

// One piece of work that was held up must not silence the next hour.
static inline void allowance_charge(struct allowance *allowance, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t cost = min_u64((end_ns - start_ns) * ALLOWANCE_ONE_IN, ALLOWANCE_CREDIT_NS / 2);
    atomic_store(&allowance->paid_until_ns,
                 max_u64(atomic_load(&allowance->paid_until_ns), start_ns) + cost);
}
