#include "preload/sources/graphs/node_stacks.h"

#include "base/memory.h"
#include "encode/work_done.h"
#include "preload/budget/budget.h"
#include "preload/driver/driver.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/graphs/node_params.h"
#include "preload/sources/timing/state.h"

enum {
    // Enough for a server's start-up. A program that captures for ever then gets an allowance.
    FREE_STACKS = 100000,
    MOST_GRAPHS = 4096
};

struct graph_stacks {
    struct map by_node;
    bool is_over_budget; // That is settled once, since half of a graph's places would mislead.
};

// Under the lock.
static struct map by_graph;
static uint64_t stacks_taken;
static struct allowance allowance;

static struct graph_stacks *stacks_for(uint64_t graph)
{
    struct graph_stacks *stacks = as_pointer(map_get(&by_graph, graph));
    if (stacks || by_graph.count >= MOST_GRAPHS || !(stacks = memory_zeroed(sizeof *stacks)))
        return stacks;
    stacks->is_over_budget =
        stacks_taken >= FREE_STACKS && allowance_is_spent(&allowance, clock_now_ns());
    if (map_put(&by_graph, graph, (uintptr_t)stacks))
        return stacks;
    memory_free(stacks);
    return NULL;
}

const struct map *node_stacks_of(uint64_t graph)
{
    static const struct map none;
    const struct graph_stacks *stacks = as_pointer(map_get(&by_graph, graph));
    return stacks ? &stacks->by_node : &none;
}

static void forget(uint64_t graph)
{
    gpu_lock();
    struct graph_stacks *stacks = as_pointer(map_get(&by_graph, graph));
    map_remove(&by_graph, graph);
    gpu_unlock();
    if (stacks)
        map_free(&stacks->by_node);
    memory_free(stacks);
}

static void take_stack(struct observed_call *observed, uint64_t graph, uint64_t node,
                       arena_id collectives)
{
    gpu_lock();
    struct graph_stacks *stacks = stacks_for(graph);
    // A call that added no node leaves the one before it as the last.
    bool is_wanted = stacks && (!stacks->is_over_budget || node == GRAPH_ITSELF || collectives) &&
                     !map_get(&stacks->by_node, node);
    bool is_free = is_wanted && stacks_taken++ < FREE_STACKS;
    gpu_unlock();
    uint64_t start_ns = clock_now_ns();
    if (!is_wanted || !(observed_stack(observed) || collectives))
        return;
    if (!is_free)
        budget_charge_apart(COST_OF_GRAPHS, &allowance, start_ns);
    gpu_lock();
    if ((stacks = stacks_for(graph)))
        map_put(&stacks->by_node, node, (uint64_t)collectives << 32 | observed->stack);
    gpu_unlock();
}

void node_stacks_after_capture(struct observed_call *observed, arena_id collectives)
{
    if (!effect_enqueues_work(observed->call.function->effect))
        return;
    uint64_t stream = call_stream(&observed->call), id = 0, graph = 0, edges = 0, count = 0;
    const uint64_t *last = NULL;
    int status = 0;
    int result =
        DRIVER_WIDE(cuStreamGetCaptureInfo_v3, stream, (uintptr_t)&status, (uintptr_t)&id,
                    (uintptr_t)&graph, (uintptr_t)&last, (uintptr_t)&edges, (uintptr_t)&count);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        result = DRIVER_WIDE(cuStreamGetCaptureInfo_v2, stream, (uintptr_t)&status, (uintptr_t)&id,
                             (uintptr_t)&graph, (uintptr_t)&last, (uintptr_t)&count);
    if (result == CUDA_SUCCESS && graph && last && count == 1)
        take_stack(observed, graph, *last, collectives);
}

static void after_end(struct observed_call *observed)
{
    uint64_t graph = observed->call.succeeded ? observed_value(observed, 1) : 0;
    if (graph)
        take_stack(observed, graph, GRAPH_ITSELF, 0);
}

// The driver lists a copy's nodes in the order of the originals.
static void pass_on(uint64_t original, uint64_t copy, uint64_t owner)
{
    gpu_lock();
    bool has_any = node_stacks_of(original)->count;
    gpu_unlock();
    struct buffer old = {0}, new = {0};
    if (has_any && graph_nodes_list(original, &old) && graph_nodes_list(copy, &new) &&
        old.size == new.size) {
        gpu_lock();
        struct graph_stacks *stacks = stacks_for(owner);
        const struct map *known = node_stacks_of(original);
        for (size_t i = 0; stacks && i < BUFFER_COUNT(&old, struct listed_node); i++) {
            uint64_t stack = map_get(known, BUFFER_ITEMS(&old, struct listed_node)[i].handle);
            if (stack)
                map_put(&stacks->by_node, BUFFER_ITEMS(&new, struct listed_node)[i].handle, stack);
        }
        if (stacks && copy == owner && map_get(known, GRAPH_ITSELF))
            map_put(&stacks->by_node, GRAPH_ITSELF, map_get(known, GRAPH_ITSELF));
        gpu_unlock();
    }
    buffer_free(&old);
    buffer_free(&new);
}

// A capture that failed, or a graph that went with its parent, leaves stacks under a free handle.
static void after_create(struct observed_call *observed)
{
    if (observed->call.succeeded)
        forget(observed_value(observed, 0));
}

static void after_clone(struct observed_call *observed)
{
    after_create(observed);
    if (observed->call.succeeded)
        pass_on(observed->call.words[1], observed_value(observed, 0), observed_value(observed, 0));
}

static void after_adding(struct observed_call *observed)
{
    const struct api_function *function = observed->call.function;
    uint64_t node = observed->call.succeeded ? observed_value(observed, 0) : 0, copy = 0;
    uint64_t child = observed->call.words[function->arity - 1];
    unsigned type = NODE_UNKNOWN;
    if (!node || DRIVER(cuGraphNodeGetType, node, &type) != CUDA_SUCCESS ||
        type != NODE_CHILD_GRAPH)
        return;
    if (function->base == API_cuGraphAddNode)
        child = load_integer(as_pointer(child + NODE_PARAMS_OFFSET), sizeof child);
    if (DRIVER(cuGraphChildGraphNodeGetGraph, node, &copy) == CUDA_SUCCESS)
        pass_on(child, copy, observed->call.words[1]);
}

static void before_destroy(struct observed_call *observed)
{
    forget(observed->call.words[0]);
}

const struct observer *node_stacks_observer_for(const struct api_function *function)
{
    switch (function->base) {
    case API_cuStreamEndCapture:
        return OBSERVER(.after = after_end);
    case API_cuGraphCreate:
        return OBSERVER(.after = after_create);
    case API_cuGraphClone:
        return OBSERVER(.after = after_clone);
    case API_cuGraphAddChildGraphNode:
    case API_cuGraphAddNode:
        return OBSERVER(.after = after_adding);
    case API_cuGraphDestroy:
        return OBSERVER(.before = before_destroy);
    default:
        return NULL;
    }
}
