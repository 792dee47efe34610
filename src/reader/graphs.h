// What the graphs of one process hold. All zeros is none.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "reader/items.h"

struct catalog;

// Some durations.
struct readings {
    uint64_t count, sum_ns;
    double squares;
};

// Nodes of one graph that have one name and one stack.
struct graph_nodes {
    uint32_t group, stack;
    uint64_t count;        // In each launch.
    struct readings timed; // With their stack. CUPTI's have none.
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

// A view of its struct graph_nodes, until the next graph is defined. Empty for NULL.
static inline struct buffer graphs_nodes_of(const struct graphs *graphs, const struct graph *graph)
{
    if (!graph || !graph->count)
        return (struct buffer){0};
    return (struct buffer){.data = graphs->nodes.data + graph->first * sizeof(struct graph_nodes),
                           .size = graph->count * sizeof(struct graph_nodes)};
}

static inline void readings_add(struct readings *readings, uint64_t ns)
{
    readings->count++;
    readings->sum_ns += ns;
    readings->squares += (double)ns * (double)ns;
}
