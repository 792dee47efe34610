// Tells which of the traced processes had work on one GPU at the same time. The GPU then runs them
// in turns, and a slice of one includes the turns that the others took inside it.
#pragma once

#include "analysis/model/model.h"

// One process on one device, from its first work to its last.
struct stay {
    uint64_t gpu; // Zero if it cannot be told from others.
    uint64_t process;
    uint64_t from_ns, to_ns, busy_ns;
    // Set by stays_compare().
    uint64_t others;
    uint64_t shared_ns; // The most of `busy_ns` that may have been theirs.
};

struct stay stay_on_device(const struct model *model, unsigned device);
// Returns the sum of their `shared_ns`.
uint64_t stays_compare(struct buffer *stays);

// Any one row may hold all of the others' turns, but no more of them than its own time.
static inline uint64_t sharing_error_ns(uint64_t row_ns, uint64_t shared_ns)
{
    return min_u64(row_ns, shared_ns);
}
