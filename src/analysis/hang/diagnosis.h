// What a job's processes show together: the stuck collectives, the groups that are in the same
// state, and the odd ones out. Start with all zeros, and add the processes to `job`.
#pragma once

#include "analysis/ranks/stalls.h"

struct state_group {
    const char *state;
    uint64_t nccl_kernels;
    struct buffer members; // Positions of processes.
    bool is_odd;
    bool is_bystander; // Launchers and data loaders, which say nothing about the ranks.
};

struct diagnosis {
    struct job job;
    struct stalls stalls;
    struct buffer groups; // Largest first, and bystanders last.
    bool is_anyone_blocked;
};

void diagnosis_make(struct diagnosis *diagnosis);
void diagnosis_free(struct diagnosis *diagnosis);
