// The driver's structures for the parameters of nodes. A test holds them against the headers.
#pragma once

#include "preload/driver/graph_nodes.h"

// CUDA_KERNEL_NODE_PARAMS_v2. The first version ends before `kernel`.
struct kernel_node {
    uint64_t function;
    uint32_t shape[7]; // The grid, the block and the shared memory.
    uint64_t arguments[2];
    uint64_t kernel;
    uint64_t context;
};

// CUDA_MEMCPY3D.
struct copy_node {
    struct copy_end {
        uint64_t position[4];
        uint32_t memory;
        uint64_t host, device;
        uint64_t rest[4];
    } source, target;
    uint64_t width, height, depth;
};

// CUDA_MEMSET_NODE_PARAMS.
struct fill_node {
    uint64_t target, pitch;
    uint32_t value, element_size;
    uint64_t width, height;
};

// Where CUgraphNodeParams has those, after its type.
enum {
    NODE_PARAMS_OFFSET = 16,
    NODE_COPY_OFFSET = 32
};
