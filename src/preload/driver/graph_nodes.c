#include "preload/driver/graph_nodes.h"

#include "base/memory.h"
#include "preload/driver/driver.h"

enum {
    MAX_NESTING = 8,
    NODE_CHILD_GRAPH = 4
};

// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it.
static void visit_graph(uint64_t graph, graph_node_visitor *visit, void *context, int nesting)
{
    size_t count = 0;
    if (DRIVER(cuGraphGetNodes, graph, NULL, &count) != CUDA_SUCCESS || count == 0)
        return;
    uint64_t *nodes = memory_zeroed(count * sizeof *nodes);
    if (nodes && DRIVER(cuGraphGetNodes, graph, nodes, &count) == CUDA_SUCCESS) {
        for (size_t i = 0; i < count; i++) {
            unsigned type = UINT32_MAX;
            uint64_t child = 0;
            DRIVER(cuGraphNodeGetType, nodes[i], &type);
            if (type == NODE_CHILD_GRAPH && nesting < MAX_NESTING &&
                DRIVER(cuGraphChildGraphNodeGetGraph, nodes[i], &child) == CUDA_SUCCESS)
                visit_graph(child, visit, context, nesting + 1);
            else
                visit(nodes[i], type, context);
        }
    }
    memory_free(nodes);
}

void graph_nodes_visit(uint64_t graph, graph_node_visitor *visit, void *context)
{
    visit_graph(graph, visit, context, 0);
}
