// Executable graphs. A launch queues the nodes on its stream, in an order that their edges allow.
#include "sim.h"

#include <stdlib.h>

static _Atomic unsigned long executables, programmatic_edges, running_graphs;

unsigned long sim_running_graphs(void)
{
    return running_graphs;
}

unsigned long sim_programmatic_edges(void)
{
    return programmatic_edges;
}

unsigned long sim_executables(void)
{
    return executables;
}

int cuGraphInstantiateWithFlags(CUgraph *executable, CUgraph graph, uint64_t flags)
{
    (void)flags;
    ENTER(cuGraphInstantiateWithFlags, NEEDS_CONTEXT);
    REQUIRE(executable && sim_is(graph, GRAPH), INVALID_VALUE);
    LOCKED();
    *executable = sim_copy_graph(graph, EXECUTABLE);
    executables++;
    return SUCCESS;
}

int cuGraphUpload(CUgraph executable, CUstream handle)
{
    ENTER(cuGraphUpload, NEEDS_CONTEXT);
    REQUIRE(sim_is(executable, EXECUTABLE) && sim_stream(handle, false), INVALID_VALUE);
    return SUCCESS;
}

int cuGraphExecDestroy(CUgraph executable)
{
    ENTER(cuGraphExecDestroy, NEEDS_INIT);
    REQUIRE(sim_is(executable, EXECUTABLE), INVALID_VALUE);
    LOCKED();
    sim_destroy_graph(executable);
    executables--;
    return SUCCESS;
}

// Nodes keep their originals, and stay disabled.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the program's graphs.
static bool update(struct graph *old, const struct graph *new, bool is_trial)
{
    if (old->node_count != new->node_count || old->edge_count != new->edge_count)
        return false;
    const struct node *given = new->first;
    for (struct node *node = old->first; node; node = node->next, given = given->next) {
        if (node->work.type != given->work.type ||
            (node->child && !update(node->child, given->child, is_trial)))
            return false;
        node->work = is_trial ? node->work : given->work;
    }
    if (!is_trial)
        sim_share_objects(old, new);
    return true;
}

int cuGraphExecUpdate_v2(CUgraph executable, CUgraph graph, uint64_t result[3])
{
    ENTER(cuGraphExecUpdate_v2, NEEDS_INIT);
    REQUIRE(sim_is(executable, EXECUTABLE) && sim_is(graph, GRAPH), INVALID_VALUE);
    LOCKED();
    const uint64_t topology_changed = 2;
    result[0] = update(executable, graph, true) && update(executable, graph, false)
                    ? SUCCESS
                    : topology_changed;
    return result[0] ? UPDATE_FAILED : SUCCESS;
}

static struct node *node_in(CUgraph executable, CUgraphNode original)
{
    return sim_is(executable, EXECUTABLE) ? sim_copy_of(original, executable) : NULL;
}

int cuGraphExecKernelNodeSetParams_v2(CUgraph executable, CUgraphNode original,
                                      const struct kernel_node *params)
{
    ENTER(cuGraphExecKernelNodeSetParams_v2, NEEDS_INIT);
    LOCKED();
    return sim_set_kernel(node_in(executable, original), params);
}

int cuGraphExecChildGraphNodeSetParams(CUgraph executable, CUgraphNode original, CUgraph child)
{
    ENTER(cuGraphExecChildGraphNodeSetParams, NEEDS_INIT);
    LOCKED();
    struct node *node = node_in(executable, original);
    REQUIRE(node && node->child && update(node->child, child, true), INVALID_VALUE);
    update(node->child, child, false);
    return SUCCESS;
}

int cuGraphNodeSetEnabled(CUgraph executable, CUgraphNode original, unsigned is_enabled)
{
    ENTER(cuGraphNodeSetEnabled, NEEDS_INIT);
    LOCKED();
    struct node *node = node_in(executable, original);
    REQUIRE(node && node->work.type <= NODE_FILL, INVALID_VALUE);
    node->is_disabled = !is_enabled;
    return SUCCESS;
}

static int run_graph(const struct graph *graph, struct stream *stream);

// NOLINTNEXTLINE(misc-no-recursion): as deep as the program's graphs.
static int run_node(const struct node *node, struct stream *stream)
{
    enum node_type type = node->work.type;
    if (node->is_disabled || (type == NODE_CONDITIONAL && !node->work.size))
        return SUCCESS;
    if (node->child)
        return run_graph(node->child, stream);
    if (type == NODE_RECORD)
        return sim_record(stream, node->work.target);
    return type == NODE_ALLOCATES || type == NODE_FREES ? sim_run_memory_node(&node->work)
                                                        : sim_enqueue(stream, node->work);
}

struct progress {
    size_t waits_for;
    const struct edge *first_out;
};

// Depth first, so that a branch runs in one piece.
// NOLINTNEXTLINE(misc-no-recursion): as above.
static int run_graph(const struct graph *graph, struct stream *stream)
{
    struct progress *nodes = calloc(graph->node_count + 1, sizeof *nodes);
    const struct edge **next_out = calloc(graph->edge_count + 1, sizeof(struct edge *));
    const struct node **ready = calloc(graph->node_count + 1, sizeof(struct node *));
    if (!nodes || !next_out || !ready)
        abort();
    for (size_t i = 0; i < graph->edge_count; i++) {
        const struct edge *edge = &graph->edges[i];
        nodes[edge->to->position].waits_for++;
        programmatic_edges += edge->data.type;
        next_out[i] = nodes[edge->from->position].first_out;
        nodes[edge->from->position].first_out = edge;
    }
    size_t count = 0;
    for (const struct node *node = graph->first; node; node = node->next)
        if (!nodes[node->position].waits_for)
            ready[count++] = node;
    int result = SUCCESS;
    while (count && !result) {
        const struct node *node = ready[--count];
        result = run_node(node, stream);
        for (const struct edge *edge = nodes[node->position].first_out; edge;
             edge = next_out[edge - graph->edges])
            if (--nodes[edge->to->position].waits_for == 0)
                ready[count++] = edge->to;
    }
    free(nodes);
    free(next_out);
    free(ready);
    return result;
}

static void await_earlier_launches(const struct operation *operation)
{
    const struct graph *executable = operation->target;
    LOCKED();
    while (executable->finished_launches < operation->size)
        pthread_cond_wait(&sim_changed, &sim_lock);
}

static void finish_launch(const struct operation *operation)
{
    LOCKED();
    ((struct graph *)operation->target)->finished_launches++;
    running_graphs--;
}

static uint64_t count_launch(struct graph *executable)
{
    LOCKED();
    running_graphs++;
    return executable->launches++;
}

// Launches of one executable run in turn, on whichever streams they are.
int cuGraphLaunch(CUgraph executable, CUstream handle)
{
    ENTER(cuGraphLaunch, NEEDS_CONTEXT);
    REQUIRE(sim_is(executable, EXECUTABLE), INVALID_VALUE);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    REQUIRE(!stream->capture, CAPTURE_UNSUPPORTED);
    struct operation edge = {await_earlier_launches, .target = executable,
                             .size = count_launch(executable), .runs_after_error = true};
    int result = sim_enqueue(stream, edge) ?: run_graph(executable, stream);
    edge.run = finish_launch;
    if (sim_enqueue(stream, edge))
        finish_launch(&edge);
    return result;
}
