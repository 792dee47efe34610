// Tells NVTX what NCCL 2.28 would, and launches kernels as it does. Ranks do not meet: a kernel
// lasts as long as its caller says.
#pragma once

#include "scenario.h"

struct nccl_operation {
    const char *name; // Such as "AllReduce".
    uint64_t communicator, bytes, ns;
    int peer;
};

void nccl_start(CUstream stream, const char *kernel_name);
// An id of zero is what NCCL gives inside a group.
void nccl_init(uint64_t id, int size, int rank);
void nccl_split(uint64_t id, uint64_t parent, int parent_size, int parent_rank, int key);
void nccl_run(struct nccl_operation operation);
void nccl_group_start(void);
void nccl_group_end(void);
// A range with no payload, that lasts so long.
void nccl_linger(const char *name, long milliseconds);
