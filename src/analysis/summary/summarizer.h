// The passes that make a summary of each process, and add it to the whole. Start with all zeros.
#pragma once

#include "analysis/hang/hang.h"
#include "analysis/summary/summary.h"
#include "analysis/time/charges.h"
#include "analysis/time/ranges.h"

struct summarizer {
    struct summary summary;
    // Of the process that is being read. A later pass's `end` may look at them.
    struct hang hang;
    struct leaks leaks;
    struct ranges ranges;
    struct slow_ranges slow_ranges;
    struct charges charges;
    struct rule_runner rules;
    uint64_t launches, late_launches_ns[MOST_LAUNCHES_AFTER];
    struct costs host_gaps;
    struct summary part;
};

void summarizer_add_passes(struct summarizer *summarizer, struct analysis *analysis);
// After analysis_finish(). The summary is then ready to be added to another, or sorted.
void summarizer_finish(struct summarizer *summarizer, const struct analysis *analysis);
