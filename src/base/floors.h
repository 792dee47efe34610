// The lowest value of an amount in each stretch of time, which temporary allocations leave alone.
// Its memory is fixed: stretches double as the run goes on.
#pragma once

#include "base/common.h"

enum {
    TREND_BUCKETS = 64
};

// Start with all zeros.
struct trend {
    uint64_t origin_ns;
    uint64_t width_ns;
    size_t last;
    uint64_t value, set_ns;
    uint64_t floors[TREND_BUCKETS];
};

// A value that is replaced in the same instant makes no floor. Once the stretches are as long as
// `widest_ns`, the oldest are dropped instead.
void trend_set(struct trend *trend, uint64_t time_ns, uint64_t value, uint64_t widest_ns);

static inline size_t trend_bucket_at(const struct trend *trend, uint64_t time_ns)
{
    return (max_u64(time_ns, trend->origin_ns) - trend->origin_ns) / max_u64(1, trend->width_ns);
}

static inline uint64_t trend_floor_at(const struct trend *trend, size_t bucket)
{
    if (bucket == trend->last)
        return min_u64(trend->floors[bucket], trend->value);
    return bucket < trend->last ? trend->floors[bucket] : trend->value;
}
