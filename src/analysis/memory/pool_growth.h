// Growth inside a framework's pool, where only some blocks are followed and the total is exact.
#pragma once

#include "analysis/memory/leaks.h"

// The sites of one line, on one device.
struct tensor_line {
    const struct stack *stack;
    unsigned device;
    uint64_t unfreed_bytes, most_count, most_count_ns;
    uint64_t made_count, lengthenings; // The second is the most of any site.
};

// Whether a line's steady rise is a leak.
bool pool_growth_is_real(const struct leaks *leaks, const struct tensor_line *line,
                         const struct growth *growth);
// Shares what grew without being sampled among the device's risings from `first` on. Returns the
// growth that none of them explains.
struct growth pool_growth_share(struct leaks *leaks, size_t first,
                                const struct replayed_site *rest);
