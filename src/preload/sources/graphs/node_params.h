// What a node does, from the driver's structures for its parameters.
#pragma once

#include "pool/timeline_record.h"
#include "preload/driver/graph_nodes.h"
#include "preload/sources/places/shapes.h"

// CUDA_KERNEL_NODE_PARAMS_v2. The first version ends before `kernel`.
struct kernel_node {
    uint64_t function;
    uint32_t shape[SHAPE_VALUES];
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

struct node_work {
    struct outline_row row; // With a count of one, unless it is none of the three or is disabled.
    uint64_t context;       // Of a kernel, if the node names one.
    union {
        uint32_t shape[SHAPE_VALUES];
        uint64_t bytes;
    };
};

// `params` is the structure for that type, which the driver has accepted. Both leave out the stack.
struct node_work node_work_from(enum node_type type, const void *params, bool is_first_version);
struct node_work node_work_read(const struct listed_node *node);
