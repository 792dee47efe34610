// What the graphs of one process hold. All zeros is none.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "reader/items.h"

struct catalog;

// Nodes of one graph that have one name and one stack.
struct graph_nodes {
    uint32_t group, stack;
    uint64_t count; // In each launch.
    // Those that were timed with their stack. CUPTI's have none.
    uint64_t timed, timed_ns;
    double squares;
};

struct graph {
    uint64_t id;
    uint32_t stack;
    size_t first, count; // Of its struct graph_nodes.
};

struct graphs {
    struct buffer each, nodes;
    struct map numbers; // From 1, by id.
    struct map node_positions;
    bool is_defining; // The last of `each`. A later segment defines it again.
};

// Takes a NOTE_GRAPH or a NOTE_GRAPH_NODES.
void graphs_define(struct catalog *catalog, const struct item *note,
                   const struct attributes *attributes);
void graphs_take_timing(struct graphs *graphs, uint32_t group, uint32_t stack, uint64_t ns);
// Adds each node's runs to its group and its row. Call it once, at the process's end.
void graphs_count_runs(struct catalog *catalog);
void graphs_free(struct graphs *graphs);

#define GRAPH_FOR_EACH(name, graphs, graph)                                                        \
    for (const struct graph_nodes *                                                                \
             name = (graph)->count                                                                 \
                        ? &BUFFER_ITEMS(&(graphs)->nodes, struct graph_nodes)[(graph)->first]      \
                        : NULL,                                                                    \
            *end = name ? name + (graph)->count : NULL;                                            \
         name != end; name++)
