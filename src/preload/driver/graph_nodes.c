#include "preload/driver/graph_nodes.h"

#include "base/memory.h"
#include "preload/driver/driver.h"

enum {
    MAX_DEPTH = 8
};

// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it.
static bool list(uint64_t graph, uint8_t depth, struct buffer *nodes)
{
    size_t count = 0;
    if (depth > MAX_DEPTH || DRIVER(cuGraphGetNodes, graph, NULL, &count) != CUDA_SUCCESS)
        return false;
    if (!count)
        return true;
    uint64_t *handles = memory_zeroed(count * sizeof *handles);
    bool is_whole = handles && buffer_reserve(nodes, count * sizeof(struct listed_node)) &&
                    DRIVER(cuGraphGetNodes, graph, handles, &count) == CUDA_SUCCESS;
    for (size_t i = 0; is_whole && i < count; i++) {
        unsigned type = NODE_UNKNOWN;
        uint64_t child = 0;
        DRIVER(cuGraphNodeGetType, handles[i], &type);
        struct listed_node node = {handles[i], graph, (uint8_t)min_u64(type, NODE_UNKNOWN), depth};
        buffer_append(nodes, &node, sizeof node);
        if (type == NODE_CHILD_GRAPH)
            is_whole = DRIVER(cuGraphChildGraphNodeGetGraph, handles[i], &child) == CUDA_SUCCESS &&
                       list(child, depth + 1, nodes);
    }
    memory_free(handles);
    return is_whole && !nodes->failed;
}

bool graph_nodes_list(uint64_t graph, struct buffer *nodes)
{
    return list(graph, 0, nodes);
}
