// The few kernels of each graph that take most of its time. Rules are shown only those, since a
// graph may have thousands and be launched a million times.
#pragma once

#include "reader/catalog.h"

struct costly_nodes {
    uint64_t launches;
    size_t count;
    struct costly {
        struct graph_nodes nodes;
        uint64_t ns; // In one launch.
    } each[16];
};

// For each launch in that group. `known` starts empty, and has one for each graph. NULL if the
// graph's nodes are unknown.
const struct costly_nodes *costly_nodes_of(struct buffer *known, const struct catalog *catalog,
                                           uint32_t group);
