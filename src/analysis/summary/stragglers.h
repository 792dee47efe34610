// Which ranks hold a job up. Ranks that wait for each other have steps of one length, so the
// measure is a rank's own time: its step, less the time that it spends in NCCL's kernels.
#pragma once

#include "analysis/summary/summary.h"

struct straggler {
    const struct process_summary *process;
    uint64_t own_ns;
    uint64_t usual_ns; // The median of the others.
    bool is_per_step;  // Otherwise the times are for the whole run.
};

// Slowest first. Returns how many ranks were compared.
size_t stragglers_find(const struct summary *summary, struct buffer *stragglers);
uint64_t process_own_ns(const struct process_summary *process, bool is_per_step);
