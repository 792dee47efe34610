// Whether an amount rises steadily. It looks at the lowest value of each stretch of time, which
// temporary allocations leave alone. Its memory is fixed: stretches double as the run goes on.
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
    uint64_t value;
    uint64_t floors[TREND_BUCKETS];
};

void trend_set(struct trend *trend, uint64_t time_ns, uint64_t value);
// Its lowest value shortly before the end.
uint64_t trend_last_floor(const struct trend *trend, uint64_t end_ns);

struct growth {
    bool is_steady;
    bool has_settled; // It rose at the start only.
    double per_second;
    uint64_t since_ns;
    uint64_t value; // Shortly before the end.
};

// For the sum of several. The run lasts from the first call to the last work.
struct growth trend_judge(const struct trend *const *trends, size_t count, uint64_t run_start_ns,
                          uint64_t run_end_ns);
