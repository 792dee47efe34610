// Where each node was captured. The stacks are kept for as long as its graph is, and follow it into
// clones and parents.
#pragma once

#include "preload/sources/source.h"

// For any call that went into a graph.
void node_stacks_after_capture(struct observed_call *observed, arena_id collectives);
const struct observer *node_stacks_observer_for(const struct api_function *function);

// These expect the lock. The map gives the stacks of nodes at any depth, and under GRAPH_ITSELF
// that of the capture's end. A value's upper half has the node's collectives. It is never NULL.
enum {
    GRAPH_ITSELF = 0
};
const struct map *node_stacks_of(uint64_t graph);
