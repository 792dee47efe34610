// Which ranks hold a job up: those that come last to its collectives, again and again. Where those
// were not timed, a rank's own time stands in: its step, less the time in NCCL's kernels.
#pragma once

#include "analysis/summary/summary.h"

struct straggler {
    const struct process_summary *process;
    uint64_t own_ns;
    uint64_t usual_ns;            // That of the others.
    uint64_t late_ns;             // In the whole steady state.
    const struct rank_line *line; // That costs it most beyond the others, or NULL.
    bool is_per_step;             // Otherwise the first two are for the whole run.
    bool arrives_last;            // That was measured.
};

// Slowest first. Returns how many ranks were compared. The summary must be sorted.
size_t stragglers_find(const struct summary *summary, struct buffer *stragglers);
