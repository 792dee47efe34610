#include "preload/sources/memory/graph_memory.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "preload/driver/driver.h"
#include "preload/driver/graph_nodes.h"
#include "preload/ledger/ledger.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/memory/allocations.h"
#include "preload/sources/memory/frees.h"

enum {
    LOCATION_DEVICE = 1,
    OWNERSHIP_MOVE = 1
};

// CUDA_MEM_ALLOC_NODE_PARAMS.
struct allocation_node {
    uint32_t types[2];
    uint32_t location_type, location_id;
    uint64_t other[11];
    uint64_t bytes, address;
};

// The start of a CUgraphNodeParams for a child graph.
struct child_node {
    uint32_t type, reserved[3];
    uint64_t graph;
    uint32_t ownership;
};

// One address of a graph. A graph reuses addresses, so only the balance of its nodes counts.
struct step {
    uint64_t address;
    uint64_t bytes;
    int64_t balance;
    stack_id stack;
    uint16_t call;
    uint8_t device;
};

struct plan {
    size_t count;
    struct step steps[];
};

struct census {
    struct buffer steps;
    struct map positions;
};

// In `ledger`, graph_allocations maps an address to the stack and call of its newest node, and
// graph_plans an executable to its plan.
_Atomic bool graph_memory_is_used;
static _Atomic bool has_any_node;

void graph_memory_expect(struct observed_call *observed, struct object allocation)
{
    uint64_t origin = (uint64_t)observed_stack(observed) << 32 | (observed_function(observed) + 1U);
    atomic_store(&has_any_node, true);
    ledger_lock();
    map_put(&ledger.graph_allocations, allocation.key, origin);
    ledger_unlock();
}

// From here on the child is its parent's to destroy.
static void settle_moved_child(const struct observed_call *observed)
{
    uint64_t params = observed->call.words[observed->call.function->arity - 1];
    const struct child_node *node = as_pointer(params);
    if (node->type != NODE_CHILD_GRAPH || node->ownership != OWNERSHIP_MOVE)
        return;
    ledger_lock();
    object_id child = ledger_find(KIND_graph, node->graph);
    if (child)
        ledger_settle(child, CHANGE_FREED, 0);
    ledger_unlock();
}

void graph_memory_after_adding_node(struct observed_call *observed)
{
    if (observed->call.succeeded && observed->call.function->base == API_cuGraphAddNode)
        settle_moved_child(observed);
    unsigned type = 0;
    struct allocation_node node = {0};
    uint64_t handle = observed->call.succeeded ? observed_value(observed, 0) : 0;
    if (handle && DRIVER(cuGraphNodeGetType, handle, &type) == CUDA_SUCCESS &&
        type == NODE_ALLOCATES &&
        DRIVER(cuGraphMemAllocNodeGetParams, handle, &node) == CUDA_SUCCESS)
        graph_memory_expect(observed, (struct object){.key = node.address});
}

static void count_node(struct census *census, uint64_t handle, enum node_type type)
{
    struct allocation_node node = {0};
    if (type == NODE_ALLOCATES)
        DRIVER(cuGraphMemAllocNodeGetParams, handle, &node);
    else if (type == NODE_FREES)
        DRIVER(cuGraphMemFreeNodeGetParams, handle, &node.address);
    if (!node.address)
        return;
    if (!map_get(&census->positions, node.address) &&
        (!buffer_push(&census->steps, sizeof(struct step)) ||
         !map_put(&census->positions, node.address, BUFFER_COUNT(&census->steps, struct step))))
        return;
    struct step *step =
        &BUFFER_ITEMS(&census->steps, struct step)[map_get(&census->positions, node.address) - 1];
    step->address = node.address;
    step->balance += type == NODE_FREES ? -1 : 1;
    if (type == NODE_ALLOCATES) {
        step->bytes = node.bytes;
        step->device =
            node.location_type == LOCATION_DEVICE ? device_or_none(node.location_id) : DEVICE_NONE;
    }
}

// Expects the lock. It takes the plan over, and NULL removes one.
static void set_plan(uint64_t executable, struct plan *plan)
{
    memory_free(as_pointer(map_get(&ledger.graph_plans, executable)));
    map_remove(&ledger.graph_plans, executable);
    if (plan && plan->count && map_put(&ledger.graph_plans, executable, (uintptr_t)plan))
        atomic_store(&graph_memory_is_used, true);
    else
        memory_free(plan);
}

static void make_plan(uint64_t executable, uint64_t graph)
{
    if (!atomic_load(&has_any_node))
        return;
    struct census census = {0};
    struct buffer nodes = {0};
    graph_nodes_list(graph, &nodes);
    BUFFER_FOR_EACH(const struct listed_node, node, &nodes)
        count_node(&census, node->handle, node->type);
    buffer_free(&nodes);
    struct plan *plan = census.steps.size ? memory_zeroed(sizeof *plan + census.steps.size) : NULL;
    ledger_lock();
    for (size_t i = 0; plan && i < BUFFER_COUNT(&census.steps, struct step); i++) {
        struct step step = BUFFER_ITEMS(&census.steps, struct step)[i];
        uint64_t origin = map_get(&ledger.graph_allocations, step.address);
        step.stack = (stack_id)(origin >> 32);
        step.call = (uint16_t)(origin - 1);
        if (step.balance)
            plan->steps[plan->count++] = step;
    }
    set_plan(executable, plan);
    ledger_unlock();
    buffer_free(&census.steps);
    map_free(&census.positions);
}

void graph_memory_after_instantiate(struct observed_call *observed)
{
    allocations_handle(observed);
    if (observed->call.succeeded)
        make_plan(observed_value(observed, 0), observed_value(observed, 1));
}

// An update keeps every node's type, so it gives no plan to a graph that had none.
void graph_memory_after_update(struct observed_call *observed)
{
    if (!observed->call.succeeded || !atomic_load(&graph_memory_is_used))
        return;
    ledger_lock();
    bool has_plan = map_get(&ledger.graph_plans, observed_value(observed, 0)) != 0;
    ledger_unlock();
    if (has_plan)
        make_plan(observed_value(observed, 0), observed_value(observed, 1));
}

// An allocation that is still live is one that the graph frees by itself at launch.
void graph_memory_after_launch(struct observed_call *observed)
{
    if (!observed->call.succeeded || call_was_captured(&observed->call))
        return;
    ledger_lock();
    const struct plan *plan = as_pointer(map_get(&ledger.graph_plans, observed_value(observed, 0)));
    for (size_t i = 0; plan && i < plan->count; i++) {
        const struct step *step = &plan->steps[i];
        object_id live = ledger_find(KIND_graph_memory, step->address);
        if (step->balance > 0)
            ledger_add((struct object){step->address, .bytes = step->bytes,
                                       .kind = KIND_graph_memory, .device = step->device},
                       step->stack, step->call);
        else if (live)
            ledger_settle(live, CHANGE_FREED, 0);
    }
    ledger_unlock();
}

void graph_memory_before_destroy(struct observed_call *observed)
{
    ledger_lock();
    set_plan(observed_value(observed, 0), NULL);
    ledger_unlock();
    frees_before(observed);
}

// cuStreamEndCapture will return this existing graph, and must not enter it as a new one. It may be
// a conditional node's body, which the program does not have to destroy.
void graph_memory_after_lending_graph(struct observed_call *observed)
{
    uint64_t graph = observed_value(observed, 1);
    ledger_lock();
    object_id id = ledger_find(KIND_graph, graph);
    if (observed->call.succeeded && !id)
        id = ledger_add_unaccounted((struct object){graph, .kind = KIND_graph});
    if (observed->call.succeeded && id)
        ledger_at(id)->holds = 1;
    ledger_unlock();
}

void graph_memory_after_capture(struct observed_call *observed)
{
    if (!observed->call.succeeded)
        return;
    ledger_lock();
    object_id id = ledger_find(KIND_graph, observed_value(observed, 1));
    bool was_lent = id && ledger_at(id)->holds && !ledger_at(id)->claims;
    if (was_lent)
        ledger_at(id)->holds = 0;
    if (was_lent && !ledger_at(id)->site)
        ledger_settle(id, CHANGE_FREED, 0);
    ledger_unlock();
    if (!was_lent)
        allocations_handle(observed);
}
