// The pass that keeps the longest instances of each NVTX range, with what filled them. Ranges whose
// names differ only in numbers, as "request 12" does, are one. Start with all zeros.
#pragma once

#include "analysis/analysis.h"
#include "analysis/findings/place.h"

enum {
    SLOW_INSTANCES = 5,
    MAX_SLOW_RANGES = 32 * SLOW_INSTANCES
};

// It holds no pointers, so it outlives its trace.
struct slow_range {
    char name[128];
    uint64_t pid, at_ns, duration_ns;
    uint64_t mean_ns;     // Of all its instances in that process.
    struct causes filled; // By its thread.
    // What the sampler saw most of.
    uint64_t doing, doing_ns;
    struct place_frame frames[PLACE_FRAMES];
};

struct slow_ranges {
    struct map starts; // Of the open ones.
    struct buffer kinds;
    struct map positions;
};

struct pass slow_ranges_pass(struct slow_ranges *ranges);
// In a later pass's `end`. It appends this process's.
void slow_ranges_conclude(const struct slow_ranges *ranges, const struct model *model,
                          struct buffer *list);
// Sorts a list, longest first, and drops all but the first few of each name.
void slow_ranges_prune(struct buffer *list);
