#include "analysis/findings/costly_nodes.h"

#include "analysis/model/estimates.h"
#include "support/heap.h"

static void consider(struct costly_nodes *costly, struct costly fresh)
{
    size_t at = costly->count;
    costly->count += costly->count < COUNT_OF(costly->each);
    for (; at > 0 && costly->each[at - 1].ns < fresh.ns; at--)
        if (at < costly->count)
            costly->each[at] = costly->each[at - 1];
    if (at < costly->count)
        costly->each[at] = fresh;
}

const struct costly_nodes *costly_nodes_of(struct buffer *known, const struct catalog *catalog,
                                           uint32_t group)
{
    const struct graph *graph = catalog_graph_of(catalog, group);
    if (!graph)
        return NULL;
    size_t number = catalog_group(catalog, group)->graph;
    while (BUFFER_COUNT(known, struct costly_nodes) < number)
        MUST_PUSH(known, struct costly_nodes);
    struct costly_nodes *costly = &BUFFER_ITEMS(known, struct costly_nodes)[number - 1];
    // Timings keep coming, so they are looked at again each time that the launches double.
    uint64_t launches = costly->launches++;
    if (launches & (launches - 1))
        return costly;
    costly->count = 0;
    struct buffer held = graphs_nodes_of(&catalog->graphs, graph);
    BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held) {
        uint64_t ns = totals_whole(estimate_node_ns(catalog, nodes) * (double)nodes->count);
        if (ns && catalog_group(catalog, nodes->group)->table == TABLE_KERNELS)
            consider(costly, (struct costly){*nodes, ns});
    }
    return costly;
}
