#include "preload/sources/graphs/contents.h"

#include "preload/driver/driver.h"
#include "preload/sources/graphs/node_stacks.h"
#include "preload/sources/timing/state.h"

enum {
    ATTRIBUTE_DEVICE_UPDATABLE = 13
};

static bool is_device_updatable(const struct listed_node *node)
{
    uint64_t value[8] = {0};
    return node->type == NODE_KERNEL &&
           DRIVER(cuGraphKernelNodeGetAttribute, node->handle, ATTRIBUTE_DEVICE_UPDATABLE, value) ==
               CUDA_SUCCESS &&
           (uint32_t)value[0];
}

void contents_set_work(struct contents *contents, struct node *node, struct node_work work)
{
    work.row.stack = work.row.stack ?: node->work.row.stack;
    contents->is_outlined &= memcmp(&work.row, &node->work.row, sizeof work.row) == 0;
    node->work = work;
}

// Gives the nodes from `first` on the work of those that are listed.
static void take_work(struct contents *contents, size_t first, uint64_t graph,
                      const struct buffer *listed)
{
    const struct listed_node *given = BUFFER_ITEMS(listed, struct listed_node);
    size_t count = BUFFER_COUNT(listed, struct listed_node);
    contents->is_unknown |= first + count > contents_count(contents);
    for (size_t i = 0; i < count && !contents->is_unknown; i++) {
        struct node *node = contents_node(contents, first + i);
        contents->is_unknown = node->listed.type != given[i].type && node->is_disabled;
        contents->is_outlined &= node->listed.type == given[i].type;
        node->listed.type = given[i].type;
        contents_set_work(contents, node, node_work_read(&given[i]));
    }
    gpu_lock();
    const struct map *stacks = node_stacks_of(graph);
    for (size_t i = 0; i < count && !contents->is_unknown; i++) {
        struct node *node = contents_node(contents, first + i);
        struct node_work work = node->work;
        uint64_t origin = map_get(stacks, given[i].handle);
        work.row.stack = (stack_id)origin;
        contents->is_outlined &= node->collectives == origin >> 32;
        node->collectives = (arena_id)(origin >> 32);
        contents_set_work(contents, node, work);
    }
    if (!first)
        contents->stack = contents->stack ?: (stack_id)map_get(stacks, GRAPH_ITSELF);
    gpu_unlock();
}

void contents_read(struct contents *contents, uint64_t graph, stack_id stack)
{
    struct buffer listed = {0};
    contents->is_unknown = !graph_nodes_list(graph, &listed);
    buffer_reserve(&contents->nodes,
                   BUFFER_COUNT(&listed, struct listed_node) * sizeof(struct node));
    BUFFER_FOR_EACH(const struct listed_node, node, &listed) {
        buffer_append(&contents->nodes, &(struct node){.listed = *node}, sizeof(struct node));
        contents->is_controlled_by_device |= is_device_updatable(node);
    }
    take_work(contents, 0, graph, &listed);
    contents->stack = contents->stack ?: stack;
    BUFFER_FOR_EACH(const struct node, node, &contents->nodes)
        contents->shapes = hash_integer(contents->shapes) +
                           (node->listed.type == NODE_KERNEL
                                ? hash_text((const char *)node->work.shape, sizeof node->work.shape)
                            : node->work.row.count ? node->work.bytes
                                                   : 0);
    buffer_free(&listed);
}

// The driver pairs nodes by their edges. That is by their order too, if the same code made both
// graphs, and otherwise only a disabled node makes the pairing matter.
void contents_update(struct contents *contents, const struct node *parent, uint64_t graph)
{
    struct buffer listed = {0};
    contents->is_unknown |= !graph_nodes_list(graph, &listed);
    take_work(contents, parent ? (size_t)(parent - contents_node(contents, 0)) + 1 : 0, graph,
              &listed);
    buffer_free(&listed);
}

struct node *contents_find(struct contents *contents, uint64_t handle)
{
    for (size_t i = contents->positions.count; i < contents_count(contents); i++)
        map_put(&contents->positions, contents_node(contents, i)->listed.handle, i + 1);
    uint64_t position = map_get(&contents->positions, handle);
    contents->is_unknown |= !position;
    return position ? contents_node(contents, position - 1) : NULL;
}

void contents_free(struct contents *contents)
{
    buffer_free(&contents->nodes);
    buffer_free(&contents->collectives);
    map_free(&contents->positions);
}
