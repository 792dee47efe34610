// Lists a graph's nodes, with those of its child graphs. Any calling thread may ask.
#pragma once

#include "base/buffer.h"

// The values of CUgraphNodeType.
enum node_type {
    NODE_KERNEL,
    NODE_COPY,
    NODE_FILL,
    NODE_HOST,
    NODE_CHILD_GRAPH,
    NODE_EMPTY,
    NODE_WAIT,
    NODE_RECORD,
    NODE_SEMAPHORE_SIGNAL,
    NODE_SEMAPHORE_WAIT,
    NODE_ALLOCATES,
    NODE_FREES,
    NODE_MEMORY_OPERATIONS,
    NODE_CONDITIONAL,
    NODE_UNKNOWN
};

struct listed_node {
    uint64_t handle;
    uint64_t graph; // That it is a node of.
    uint8_t type;
    uint8_t depth; // Zero outside child graphs.
};

// Appends struct listed_node. A child graph's nodes follow its own node. False if some are missing.
bool graph_nodes_list(uint64_t graph, struct buffer *nodes);
