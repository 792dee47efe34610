#include "preload/sources/graphs/graphs.h"

#include "base/allowance.h"
#include "preload/driver/driver.h"
#include "preload/driver/graph_nodes.h"
#include "preload/session/session.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/timing/timing.h"

enum {
    MAX_NAMES = 128,
    NODE_KERNEL = 0
};

// CUDA_KERNEL_NODE_PARAMS_v2. The first version ends before `kernel`.
struct kernel_node {
    uint64_t function;
    uint64_t shape_and_arguments[6];
    uint64_t kernel;
    uint64_t context;
};

struct census {
    size_t count;
    struct {
        name_id name;
        uint32_t nodes;
    } rows[MAX_NAMES + 1];
};

static struct map nodes_by_executable; // Under the lock.

static void count_node(struct census *census, name_id name)
{
    size_t row = 0;
    while (row < census->count && row < MAX_NAMES && census->rows[row].name != name)
        row++;
    census->count = max_u64(census->count, row + 1);
    census->rows[row].name = row < MAX_NAMES ? name : names_add("(others)");
    census->rows[row].nodes++;
}

static name_id name_of_node(uint64_t node, unsigned type)
{
    static const char *const types[] = {"(unnamed)",         "Memcpy",       "Memset",
                                        "Host function",     "Child graph",  "Empty",
                                        "Event wait",        "Event record", "Semaphore signal",
                                        "Semaphore wait",    "Allocation",   "Free",
                                        "Memory operations", "Conditional"};
    struct kernel_node params = {0};
    if (type == NODE_KERNEL &&
        DRIVER(cuGraphKernelNodeGetParams_v2, node, &params) == CUDA_ERROR_NOT_SUPPORTED)
        DRIVER(cuGraphKernelNodeGetParams, node, &params);
    uint64_t kernel = params.function ?: params.kernel;
    name_id name = kernel ? kernel_name(kernel, true) : 0;
    return name ?: names_add(type < COUNT_OF(types) ? types[type] : "(unknown)");
}

static void visit_node(uint64_t node, unsigned type, void *census)
{
    count_node(census, name_of_node(node, type));
}

static void remember(uint64_t executable, uint64_t graph)
{
    if (session_settings()->gpu == GPU_OFF)
        return;
    struct census census = {0};
    graph_nodes_visit(graph, visit_node, &census);
    struct buffer text = {0};
    for (size_t row = 0; row < census.count; row++)
        buffer_printf(&text, "%u*%u ", census.rows[row].name, census.rows[row].nodes);
    name_id nodes = names_add(text.size ? (const char *)text.data : "");
    buffer_free(&text);
    gpu_lock();
    map_put(&nodes_by_executable, executable, nodes);
    gpu_unlock();
}

static void after_instantiate(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    if (observed->call.succeeded)
        remember(load_integer(as_pointer(words[0]), sizeof *words), words[1]);
}

static void forget(struct observed_call *observed)
{
    gpu_lock();
    map_remove(&nodes_by_executable, observed->call.words[0]);
    gpu_unlock();
}

// Some servers update their graph for every token. An update may change kernels, so a list that
// there is no time to read again is dropped.
static void after_update(struct observed_call *observed)
{
    static struct allowance allowance;
    if (!observed->call.succeeded)
        return;
    uint64_t start_ns = clock_now_ns();
    if (allowance_is_spent(&allowance, start_ns)) {
        forget(observed);
        return;
    }
    remember(observed->call.words[0], observed->call.words[1]);
    allowance_charge(&allowance, start_ns, clock_now_ns());
}

name_id graphs_nodes_of(uint64_t executable)
{
    gpu_lock();
    name_id nodes = (name_id)map_get(&nodes_by_executable, executable);
    gpu_unlock();
    return nodes;
}

static const struct observer *observer_for(const struct api_function *function)
{
    switch (function->base) {
    case API_cuGraphInstantiate:
    case API_cuGraphInstantiateWithFlags:
    case API_cuGraphInstantiateWithParams:
        return OBSERVER(.after = after_instantiate);
    case API_cuGraphExecUpdate:
        return OBSERVER(.after = after_update);
    case API_cuGraphExecDestroy:
        return OBSERVER(.before = forget);
    default:
        return NULL;
    }
}

const struct source graphs_source = {.observer_for = observer_for, .admits = timing_admits_thread};
