// Graphs, their nodes and their edges.
#include "sim.h"

#include <stdlib.h>
#include <string.h>

// A graph owns at most one.
struct user_object {
    host_function *destroy;
    void *data;
    unsigned references;
};

static void *must_have(void *block)
{
    if (!block)
        abort();
    return block;
}

struct node *sim_add_node(struct graph *graph, struct operation work)
{
    struct node *node = must_have(malloc(sizeof *node));
    *node = (struct node){work, graph, .position = graph->node_count++};
    *(graph->first ? &graph->last->next : &graph->first) = node;
    return graph->last = node;
}

void sim_add_edge(struct graph *graph, struct edge edge)
{
    size_t count = graph->edge_count++;
    if (!(count & (count - 1)))
        graph->edges = must_have(realloc(graph->edges, (2 * count + 1) * sizeof edge));
    graph->edges[count] = edge;
}

static void drop_objects(struct graph *graph)
{
    if (graph->owned && --graph->owned->references == 0)
        graph->owned->destroy(graph->owned->data);
    graph->owned = NULL;
}

void sim_share_objects(struct graph *taker, const struct graph *giver)
{
    if (giver->owned)
        giver->owned->references++;
    drop_objects(taker);
    taker->owned = giver->owned;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the program's graphs.
struct graph *sim_copy_graph(const struct graph *graph, enum kind kind)
{
    struct graph *copy = sim_create(kind, sizeof *copy, NULL);
    struct node **nodes = must_have(calloc(graph->node_count + 1, sizeof(struct node *)));
    for (const struct node *node = graph->first; node; node = node->next) {
        struct node *own = nodes[node->position] = sim_add_node(copy, node->work);
        own->original = node;
        own->is_device_updatable = node->is_device_updatable;
        own->child = node->child ? sim_copy_graph(node->child, GRAPH) : NULL;
    }
    for (const struct edge *edge = graph->edges; edge != graph->edges + graph->edge_count; edge++)
        sim_add_edge(copy, (struct edge){nodes[edge->from->position], nodes[edge->to->position],
                                         edge->data});
    sim_share_objects(copy, graph);
    free(nodes);
    return copy;
}

// NOLINTNEXTLINE(misc-no-recursion): as above.
struct node *sim_copy_of(const struct node *original, const struct graph *copy)
{
    for (struct node *node = copy->first, *inner; node; node = node->next) {
        if (node->original == original)
            return node;
        if (node->child && (inner = sim_copy_of(original, node->child)))
            return inner;
    }
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): as above.
void sim_destroy_graph(struct graph *graph)
{
    for (const struct node *node = graph->first; node; node = node->next)
        if (node->child)
            sim_destroy_graph(node->child);
    drop_objects(graph);
    graph->object.kind = DEAD;
}

int cuGraphCreate(CUgraph *graph, unsigned flags)
{
    (void)flags;
    ENTER(cuGraphCreate, NEEDS_INIT);
    *graph = sim_create(GRAPH, sizeof **graph, NULL);
    return SUCCESS;
}

int cuGraphDestroy(CUgraph graph)
{
    ENTER(cuGraphDestroy, NEEDS_INIT);
    REQUIRE(sim_is(graph, GRAPH), INVALID_VALUE);
    LOCKED();
    sim_destroy_graph(graph);
    return SUCCESS;
}

int cuGraphClone(CUgraph *clone, CUgraph graph)
{
    ENTER(cuGraphClone, NEEDS_INIT);
    REQUIRE(sim_is(graph, GRAPH), INVALID_VALUE);
    LOCKED();
    for (const struct node *node = graph->first; node; node = node->next)
        REQUIRE(node->work.type < NODE_ALLOCATES && !node->is_device_updatable, NOT_SUPPORTED);
    *clone = sim_copy_graph(graph, GRAPH);
    return SUCCESS;
}

int cuGraphNodeFindInClone(CUgraphNode *node, CUgraphNode original, CUgraph clone)
{
    ENTER(cuGraphNodeFindInClone, NEEDS_INIT);
    LOCKED();
    *node = sim_is(clone, GRAPH) ? sim_copy_of(original, clone) : NULL;
    return *node && (*node)->graph == clone ? SUCCESS : INVALID_VALUE;
}

static int add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                    struct operation work)
{
    REQUIRE(node && sim_is(graph, GRAPH), INVALID_VALUE);
    LOCKED();
    for (size_t i = 0; i < count; i++)
        REQUIRE(after[i] && after[i]->graph == graph, INVALID_VALUE);
    struct node *added = sim_add_node(graph, work);
    for (size_t i = 0; i < count; i++)
        sim_add_edge(graph, (struct edge){after[i], .to = added});
    *node = added;
    return SUCCESS;
}

int sim_set_kernel(struct node *node, const struct kernel_node *params)
{
    REQUIRE(node && node->work.type == NODE_KERNEL, INVALID_VALUE);
    struct launch_config config = {0};
    memcpy(&config, params->grid, sizeof node->work.shape);
    return sim_describe_launch(&config, params->function, params->arguments, &node->work);
}

int cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                            size_t count, const struct kernel_node *params)
{
    ENTER(cuGraphAddKernelNode_v2, NEEDS_INIT);
    struct node kernel = {0};
    PASS_ON(sim_set_kernel(&kernel, params));
    return add_node(node, graph, after, count, kernel.work);
}

int cuGraphAddEventRecordNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, CUevent event)
{
    ENTER(cuGraphAddEventRecordNode, NEEDS_INIT);
    REQUIRE(sim_is(event, EVENT), INVALID_VALUE);
    return add_node(node, graph, after, count,
                    (struct operation){.target = event, .type = NODE_RECORD});
}

int cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                             size_t count, CUgraph child)
{
    ENTER(cuGraphAddChildGraphNode, NEEDS_INIT);
    REQUIRE(sim_is(child, GRAPH), INVALID_VALUE);
    PASS_ON(add_node(node, graph, after, count, (struct operation){.type = NODE_CHILD_GRAPH}));
    LOCKED();
    (*node)->child = sim_copy_graph(child, GRAPH);
    return SUCCESS;
}

int cuGraphConditionalHandleCreate(uint64_t *handle, CUgraph graph, CUcontext context,
                                   unsigned value, unsigned flags)
{
    ENTER(cuGraphConditionalHandleCreate, NEEDS_INIT);
    REQUIRE(sim_is(graph, GRAPH) && context && flags, INVALID_VALUE);
    *handle = value;
    return SUCCESS;
}

// It takes a child graph, or a conditional whose one body runs if the handle's default says so.
int cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, void *after, void *edges, size_t count,
                      void *params)
{
    ENTER(cuGraphAddNode_v2, NEEDS_INIT);
    struct child_node *child = params;
    struct conditional_node *conditional = params;
    REQUIRE(!edges, NOT_SUPPORTED);
    if (child->type == NODE_CHILD_GRAPH)
        return cuGraphAddChildGraphNode(node, graph, after, count, child->graph);
    REQUIRE(conditional->type == NODE_CONDITIONAL && conditional->size == 1, NOT_SUPPORTED);
    PASS_ON(add_node(node, graph, after, count,
                     (struct operation){.size = conditional->handle, .type = NODE_CONDITIONAL}));
    conditional->bodies = &(*node)->child;
    return cuGraphCreate(conditional->bodies, 0);
}

static struct edge *find_edge(const struct graph *graph, CUgraphNode from, CUgraphNode to)
{
    for (size_t i = 0; i < graph->edge_count; i++)
        if (graph->edges[i].from == from && graph->edges[i].to == to)
            return &graph->edges[i];
    return NULL;
}

int cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                              const struct edge_data *data, size_t count)
{
    ENTER(cuGraphAddDependencies_v2, NEEDS_INIT);
    LOCKED();
    for (size_t i = 0; i < count; i++) {
        REQUIRE(from[i]->graph == graph && to[i]->graph == graph &&
                    !find_edge(graph, from[i], to[i]),
                INVALID_VALUE);
        sim_add_edge(graph, (struct edge){from[i], to[i], data ? data[i] : (struct edge_data){0}});
    }
    return SUCCESS;
}

int cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                 const struct edge_data *data, size_t count)
{
    ENTER(cuGraphRemoveDependencies_v2, NEEDS_INIT);
    LOCKED();
    for (size_t i = 0; i < count; i++) {
        struct edge *edge = find_edge(graph, from[i], to[i]);
        REQUIRE(edge && edge->data.type == (data ? data[i].type : 0), INVALID_VALUE);
        *edge = graph->edges[--graph->edge_count];
    }
    return SUCCESS;
}

int cuGraphGetEdges_v2(CUgraph graph, CUgraphNode *from, CUgraphNode *to, struct edge_data *data,
                       size_t *count)
{
    ENTER(cuGraphGetEdges_v2, NEEDS_INIT);
    REQUIRE(sim_is(graph, GRAPH), INVALID_VALUE);
    *count = from ? min_u64(*count, graph->edge_count) : graph->edge_count;
    for (size_t i = 0; from && i < *count; i++) {
        from[i] = graph->edges[i].from;
        to[i] = graph->edges[i].to;
        REQUIRE(data || !graph->edges[i].data.type, INVALID_VALUE);
        if (data)
            data[i] = graph->edges[i].data;
    }
    return SUCCESS;
}

int cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    ENTER(cuGraphGetNodes, NEEDS_INIT);
    REQUIRE(sim_is(graph, GRAPH), INVALID_VALUE);
    *count = nodes ? min_u64(*count, graph->node_count) : graph->node_count;
    for (struct node *node = graph->first; nodes && node && node->position < *count;
         node = node->next)
        nodes[node->position] = node;
    return SUCCESS;
}

int cuGraphNodeGetType(CUgraphNode node, int *type)
{
    ENTER(cuGraphNodeGetType, NEEDS_INIT);
    REQUIRE(node, INVALID_VALUE);
    *type = (int)node->work.type;
    return SUCCESS;
}

int cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child)
{
    ENTER(cuGraphChildGraphNodeGetGraph, NEEDS_INIT);
    REQUIRE(node->work.type == NODE_CHILD_GRAPH, INVALID_VALUE);
    *child = node->child;
    return SUCCESS;
}

int cuGraphKernelNodeGetParams_v2(CUgraphNode node, struct kernel_node *params)
{
    ENTER(cuGraphKernelNodeGetParams_v2, NEEDS_INIT);
    REQUIRE(node->work.type == NODE_KERNEL, INVALID_VALUE);
    *params = (struct kernel_node){.function = node->work.kernel};
    memcpy(params->grid, node->work.shape, sizeof node->work.shape);
    return SUCCESS;
}

int cuGraphKernelNodeGetParams(CUgraphNode node, struct kernel_node *params)
{
    struct kernel_node whole;
    PASS_ON(cuGraphKernelNodeGetParams_v2(node, &whole));
    memcpy(params, &whole, offsetof(struct kernel_node, kernel));
    return SUCCESS;
}

int cuGraphKernelNodeGetAttribute(CUgraphNode node, int attribute, unsigned *value)
{
    ENTER(cuGraphKernelNodeGetAttribute, NEEDS_INIT);
    REQUIRE(attribute == ATTRIBUTE_DEVICE_UPDATABLE, INVALID_VALUE);
    *value = node->is_device_updatable;
    return SUCCESS;
}

int cuGraphKernelNodeSetAttribute(CUgraphNode node, int attribute, const unsigned *value)
{
    ENTER(cuGraphKernelNodeSetAttribute, NEEDS_INIT);
    REQUIRE(attribute == ATTRIBUTE_DEVICE_UPDATABLE, INVALID_VALUE);
    node->is_device_updatable = *value;
    return SUCCESS;
}

int cuGraphHostNodeGetParams(CUgraphNode node, struct host_node *params)
{
    ENTER(cuGraphHostNodeGetParams, NEEDS_INIT);
    *params = (struct host_node){node->work.host, node->work.target};
    return SUCCESS;
}

int cuUserObjectCreate(CUuserObject *object, void *data, host_function *destroy, unsigned count,
                       unsigned flags)
{
    ENTER(cuUserObjectCreate, NEEDS_INIT);
    REQUIRE(count == 1 && flags == 1, INVALID_VALUE);
    *object = must_have(malloc(sizeof **object));
    **object = (struct user_object){destroy, data, count};
    return SUCCESS;
}

// The caller's reference moves to the graph.
int cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    ENTER(cuGraphRetainUserObject, NEEDS_INIT);
    REQUIRE(sim_is(graph, GRAPH) && !graph->owned && count == 1 && flags == 1, INVALID_VALUE);
    graph->owned = object;
    return SUCCESS;
}
