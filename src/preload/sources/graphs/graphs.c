#include "preload/sources/graphs/graphs.h"

#include "preload/driver/driver.h"
#include "preload/session/session.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/graphs/node_stacks.h"
#include "preload/sources/graphs/replays.h"
#include "preload/sources/graphs/settled.h"
#include "preload/sources/timing/timing.h"

enum {
    LAUNCHED_BY_DEVICE = 4,
    USES_NODE_PRIORITY = 8
};

THREAD_LOCAL arena_id graphs_last_launch;
_Atomic uint64_t settled_updates[1 << SETTLED_BITS];
HOT_DATA _Atomic uint32_t settled_epoch;

static bool is_wanted(void)
{
    return session_settings()->gpu != GPU_OFF && session_settings()->graphs != GRAPHS_OFF;
}

static uint64_t flags_of(const struct finished_call *call)
{
    if (call->function->base == API_cuGraphInstantiateWithParams)
        return load_integer(as_pointer(call->words[2]), sizeof(uint64_t));
    return call->function->base == API_cuGraphInstantiateWithFlags ? call->words[2] : 0;
}

static void after_instantiate(struct observed_call *observed)
{
    struct executable *executable =
        observed->call.succeeded ? executable_add(observed_value(observed, 0)) : NULL;
    if (!executable)
        return;
    settled_epoch++;
    uint64_t graph = observed->call.words[1], flags = flags_of(&observed->call);
    DRIVER(cuCtxGetCurrent, &executable->context);
    DRIVER(cuCtxGetDevice, &executable->device);
    executable->twin.flags = flags & USES_NODE_PRIORITY;
    executable->contents.is_controlled_by_device = flags & LAUNCHED_BY_DEVICE;
    contents_read(&executable->contents, graph, observed_stack(observed));
    replays_start(executable, graph);
    executable_release(executable);
}

// The clone holds the old graph's user objects, which this call may release.
static void before_update(struct observed_call *observed)
{
    observed->executable = executable_claim(observed->call.words[0], NULL);
    if (observed->executable)
        replays_stop(observed->executable, OBSTACLE_UPDATES);
}

static void after_update(struct observed_call *observed)
{
    struct executable *executable = observed->executable;
    if (!executable)
        return;
    if (observed->call.succeeded) {
        settled_epoch++;
        executable->launch = 0;
        executable->was_updated_whole = true;
        contents_update(&executable->contents, NULL, observed->call.words[1]);
        replays_start(executable, observed->call.words[1]);
    }
    executable_release(executable);
}

// False unless the node is a kernel, a copy or a fill.
static bool take_node_update(struct contents *contents, struct node *node,
                             const struct finished_call *call)
{
    enum node_type type = node->listed.type;
    const char *params = as_pointer(call->words[2]);
    bool is_generic = call->function->base == API_cuGraphExecNodeSetParams;
    if (is_generic)
        params += type == NODE_COPY ? NODE_COPY_OFFSET : NODE_PARAMS_OFFSET;
    if (call->function->base == API_cuGraphNodeSetEnabled) {
        bool is_disabled = !(uint32_t)call->words[2];
        contents->is_outlined &= node->is_disabled == is_disabled;
        node->is_disabled = is_disabled;
    } else if (type == NODE_CHILD_GRAPH) {
        contents_update(contents, node,
                        is_generic ? load_integer(params, sizeof(uint64_t)) : call->words[2]);
    } else {
        bool is_first_version =
            call->function == &api_functions[API_cuGraphExecKernelNodeSetParams];
        contents_set_work(contents, node, node_work_from(type, params, is_first_version));
    }
    return type <= NODE_FILL;
}

static void after_node_update(struct observed_call *observed)
{
    struct executable *executable =
        observed->call.succeeded ? executable_claim(observed->call.words[0], NULL) : NULL;
    if (!executable)
        return;
    struct node *node = contents_find(&executable->contents, observed->call.words[1]);
    bool is_work = node && take_node_update(&executable->contents, node, &observed->call);
    replays_mirror(executable, is_work ? node : NULL, observed);
    executable->launch = 0;
    // An update of a child graph would overwrite the nodes inside it.
    bool is_settled =
        is_work && !node->listed.depth && !executable->twin.graph &&
        observed->call.function == &api_functions[API_cuGraphExecKernelNodeSetParams_v2];
    atomic_store(settled_place(observed->call.words),
                 is_settled ? settled_fingerprint(observed->call.words) : 0);
    executable_release(executable);
}

static void before_destroy(struct observed_call *observed)
{
    struct executable *executable = executable_claim(observed->call.words[0], NULL);
    if (executable) {
        replays_end(executable);
        executable_remove(executable);
    }
}

static arena_id launch_id(struct graph_launch launch)
{
    return intern(&launch, sizeof launch, SIZE_MAX);
}

static void before_launch(struct observed_call *observed)
{
    arena_id last = 0;
    struct executable *executable = observed->executable =
        executable_claim(observed->call.words[0], &last);
    if (!executable) {
        graphs_last_launch = last ?: launch_id((struct graph_launch){.obstacle = OBSTACLE_UNSEEN});
        return;
    }
    struct contents *contents = &executable->contents;
    contents->is_unknown |= executable->missed_update;
    contents_outline(contents);
    bool is_twin = replays_before_launch(executable, observed);
    struct graph_launch launch = {contents->outline,
                                  (uint16_t)(contents->obstacle ?: executable->obstacle), is_twin},
                        before = graph_launch_at(last);
    graphs_last_launch =
        last && memcmp(&launch, &before, sizeof launch) == 0 ? last : launch_id(launch);
    if (!is_twin)
        executable->launch = graphs_last_launch;
}

static void after_launch(struct observed_call *observed)
{
    struct executable *executable = observed->executable;
    if (!executable)
        return;
    replays_after_launch(executable, observed);
    if (executable->contents.collectives.size && observed->call.succeeded &&
        !call_was_captured(&observed->call))
        collectives_replay(&executable->contents.collectives);
    executable_release(executable);
}

struct teardown {
    uint64_t context;
    int device;
};

static void end_if_concerned(struct executable *executable, const void *context)
{
    const struct teardown *teardown = context;
    if (executable->context == teardown->context || executable->device == teardown->device)
        replays_before_teardown(executable);
}

void graphs_before_teardown(uint64_t context, int device)
{
    executables_visit(end_if_concerned, &(struct teardown){context, device});
}

static void give_memory_back(struct executable *executable, const void *unused)
{
    (void)unused;
    if (executable->twin.executable)
        replays_stop(executable, OBSTACLE_MEMORY);
}

// Frameworks empty their caches and try again.
static void after_failure(struct observed_call *observed)
{
    if (observed->result == CUDA_ERROR_OUT_OF_MEMORY && !capture_may_be_open())
        executables_visit(give_memory_back, NULL);
}

static void after_capture(struct observed_call *observed)
{
    bool is_kernel = observed->call.function->effect == API_ENQUEUES_KERNEL;
    arena_id collectives = is_kernel ? collectives_take_captured() : 0;
    if (is_wanted())
        node_stacks_after_capture(observed, collectives);
}

static const struct observer *observer_for(const struct api_function *function)
{
    if (!is_wanted())
        return NULL;
    switch (function->base) {
    case API_cuGraphInstantiate:
    case API_cuGraphInstantiateWithFlags:
    case API_cuGraphInstantiateWithParams:
        return OBSERVER(.after = after_instantiate);
    case API_cuGraphExecUpdate:
        return OBSERVER(before_update, .after = after_update);
    case API_cuGraphExecBatchMemOpNodeSetParams:
    case API_cuGraphExecChildGraphNodeSetParams:
    case API_cuGraphExecEventRecordNodeSetEvent:
    case API_cuGraphExecEventWaitNodeSetEvent:
    case API_cuGraphExecExternalSemaphoresSignalNodeSetParams:
    case API_cuGraphExecExternalSemaphoresWaitNodeSetParams:
    case API_cuGraphExecHostNodeSetParams:
    case API_cuGraphExecKernelNodeSetParams:
    case API_cuGraphExecMemcpyNodeSetParams:
    case API_cuGraphExecMemsetNodeSetParams:
    case API_cuGraphExecNodeSetParams:
    case API_cuGraphNodeSetEnabled:
        return OBSERVER(.after = after_node_update);
    case API_cuGraphLaunch:
        return OBSERVER(before_launch, .after = after_launch);
    case API_cuGraphExecDestroy:
        return OBSERVER(.before = before_destroy);
    default:
        return node_stacks_observer_for(function);
    }
}

// A call that went by unobserved could leave a twin behind its graph, so this asks for no queue.
const struct source graphs_source = {.observer_for = observer_for,
                                     .admits = source_has_recording,
                                     .after_failure = after_failure,
                                     .after_capture = after_capture,
                                     .after_fork = executables_forget};
