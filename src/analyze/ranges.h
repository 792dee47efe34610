// Charges device time to NVTX ranges. Work belongs to the ranges that were open on the thread that
// launched it. A thread with none, such as PyTorch's backward thread, works for every open range.
// Start with all zeros.
#pragma once

#include "analyze/work.h"

enum moment_kind {
    MOMENT_RANGE_BEGINS,
    MOMENT_LAUNCH,
    MOMENT_TIMED_LAUNCH, // The same launch again, now that its time is known.
    MOMENT_RANGE_ENDS,
};

// Something that happened on the host.
struct moment {
    uint64_t time_ns;
    uint64_t value;  // Which open range it is, or a timed launch's duration.
    uint32_t target; // The row of a range that ends, or the group of a launch.
    int tid;         // Zero for a range of the whole process.
    uint32_t arrival;
    enum moment_kind kind;
};

struct ranges {
    struct totals table;
    struct buffer moments;
    struct buffer accounts;
    struct map account_positions;
    bool has_ranges;
};

// These return false if memory runs out.
bool ranges_add(struct ranges *ranges, const struct work *work, struct moment moment);
// After the last trace, and before the table is sorted.
void ranges_estimate(struct ranges *ranges);
// After each process, whose threads have nothing to do with the next one's.
bool ranges_finish_process(struct ranges *ranges, const struct work *work);
