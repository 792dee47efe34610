#include "reader/graphs.h"

#include "reader/catalog.h"
#include "support/heap.h"

enum {
    // The writer stays well inside these. Later graphs are read as if their nodes were unknown.
    MAX_GRAPHS = 1 << 20,
    MAX_NODES = 1 << 22
};

static uint64_t key_of(uint32_t group, uint32_t stack)
{
    return (uint64_t)group << 32 | stack;
}

void graphs_define(struct catalog *catalog, const struct item *note,
                   const struct attributes *attributes)
{
    struct graphs *graphs = &catalog->graphs;
    size_t node_count = BUFFER_COUNT(&graphs->nodes, struct graph_nodes);
    if (strcmp(note->name, NOTE_GRAPH) == 0) {
        graphs->is_defining = attributes->graph && !map_get(&graphs->numbers, attributes->graph) &&
                              graphs->numbers.count < MAX_GRAPHS && node_count < MAX_NODES / 2;
        if (!graphs->is_defining)
            return;
        *MUST_PUSH(&graphs->each, struct graph) =
            (struct graph){attributes->graph, (uint32_t)attributes->stack_id, .first = node_count};
        must_put(&graphs->numbers, attributes->graph, graphs->numbers.count + 1);
        return;
    }
    enum api_effect effect = effect_of_category(attributes->category);
    if (!graphs->is_defining || node_count == MAX_NODES ||
        !effect_is_among(effect, WORK_EFFECTS & ~EFFECT_BIT(ENQUEUES_GRAPH)))
        return;
    struct graph *graph = &BUFFER_ITEMS(&graphs->each, struct graph)[graphs->numbers.count - 1];
    struct attributes in_graph = *attributes;
    in_graph.graph = graph->id;
    uint32_t group =
        catalog_group_for(catalog, work_identify(effect, attributes->kernel, &in_graph));
    catalog_group(catalog, group)->is_outlined = true;
    *MUST_PUSH(&graphs->nodes, struct graph_nodes) =
        (struct graph_nodes){group, (uint32_t)attributes->stack_id, .count = attributes->count};
    must_put(&graphs->node_positions, key_of(group, (uint32_t)attributes->stack_id),
             node_count + 1);
    graph->count++;
}

void graphs_take_timing(struct graphs *graphs, uint32_t group, uint32_t stack, uint64_t ns)
{
    uint64_t position = map_get(&graphs->node_positions, key_of(group, stack));
    if (position)
        readings_add(&BUFFER_ITEMS(&graphs->nodes, struct graph_nodes)[position - 1].timed, ns);
}

void graphs_count_runs(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog_group_count(catalog); i++) {
        const struct work_group *launches = catalog_group(catalog, i);
        struct buffer held = graphs_nodes_of(&catalog->graphs, catalog_graph_of(catalog, i));
        BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held) {
            struct work_group *group = catalog_group(catalog, nodes->group);
            group->count += launches->count * nodes->count;
            group->nodes += launches->count * nodes->count;
            catalog_group_row(catalog, nodes->group)->in_graphs +=
                (launches->count + launches->unrecorded) * nodes->count;
        }
    }
}

void graphs_free(struct graphs *graphs)
{
    buffer_free(&graphs->each);
    buffer_free(&graphs->nodes);
    map_free(&graphs->numbers);
    map_free(&graphs->node_positions);
}
