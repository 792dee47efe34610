// Whether an amount rises steadily, judged by its floors.
#pragma once

#include "base/floors.h"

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
// The rise in a second, with a jump or two left out.
double trend_usual_rate(const struct trend *trend, uint64_t from_ns, uint64_t end_ns);
