// Graphs whose nodes have known counts and times, and graphs that must get no twin.
#include "base/common.h"
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static struct gpu gpu;
static CUfunction sleep_long, sleep_short, collective;
static CUstream stream;

static void start(void)
{
    CUmodule module;
    gpu = gpu_start();
    OK(cuModuleLoadData(&module, ".entry sleep_long .entry sleep_short .entry ncclAllReduce"));
    OK(cuModuleGetFunction(&sleep_long, module, "sleep_long"));
    OK(cuModuleGetFunction(&sleep_short, module, "sleep_short"));
    OK(cuModuleGetFunction(&collective, module, "ncclAllReduce"));
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
}

static CUgraph instantiate(CUgraph graph)
{
    CUgraph executable;
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

// The pause lets a sample be read before the next is due.
static void replay(CUgraph executable, long times)
{
    for (long i = 0; i < times; i++) {
        OK(cuGraphLaunch(executable, stream)); // replays
        OK(cuStreamSynchronize(stream));
        sleep_ms(i < 20 ? 12 : 0);
    }
}

static __attribute__((noinline)) void capture_layers(void)
{
    CUdeviceptr memory;
    OK(cuMemAlloc_v2(&memory, 4096));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(gpu_launch(sleep_long, stream, 6 * NS_PER_MS)); // long
    for (volatile int i = 0; i < 3; i++)
        OK(gpu_launch(sleep_short, stream, NS_PER_MS)); // short
    OK(cuMemsetD8Async(memory, 0, 64, stream));
    OK(cuMemcpyAsync(memory, memory + 2048, 128, stream));
}

SCENARIO(replays_graph)
{
    start();
    CUgraph graph;
    if (arguments[1])
        OK(gpu_launch(sleep_long, stream, 6 * NS_PER_MS)); // warm-up
    capture_layers();
    OK(cuStreamEndCapture(stream, &graph)); // ends capture
    CUgraph executable = instantiate(graph);
    OK(cuGraphDestroy(graph));
    replay(executable, number_in(arguments[0]));
    fprintf(stderr, "%lu\n", sim_executables());
    OK(cuGraphExecDestroy(executable));
    SHOW(sim_executables());
}

SCENARIO(nests_captured_graph)
{
    start();
    CUgraph child, clone, parent;
    capture_layers();
    OK(cuStreamEndCapture(stream, &child) || cuGraphClone(&clone, child) || cuGraphDestroy(child));
    OK(cuGraphCreate(&parent, 0));
    CUgraphNode first;
    OK(cuGraphAddChildGraphNode(&first, parent, NULL, 0, clone));
    OK(cuGraphAddChildGraphNode(&(CUgraphNode){0}, parent, &first, 1, clone));
    OK(cuGraphDestroy(clone));
    replay(instantiate(parent), 12);
}

static CUgraph capture(CUfunction kernel, uint64_t argument, long count)
{
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED));
    for (long i = 0; i < count; i++)
        OK(gpu_launch(kernel, stream, argument));
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

static void add_conditional(CUgraph graph)
{
    struct conditional_node node = {NODE_CONDITIONAL, .size = 1, .context = gpu.context};
    OK(cuGraphConditionalHandleCreate(&node.handle, graph, gpu.context, 1, 1));
    OK(cuGraphAddNode_v2(&(CUgraphNode){0}, graph, NULL, NULL, 0, &node));
}

static void start_profiler(void)
{
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW);
    EXPECT(cupti && dlsym(cupti, "cuptiActivityEnable"));
}

static _Atomic bool has_ended;

static void wait_for_end(void *unused)
{
    (void)unused;
    while (!has_ended)
        sleep_ms(1);
}

// Each has two runs of sleep_short.
SCENARIO(untwinned_graph)
{
    start();
    const char *obstacle = arguments[0];
    CUgraph graph;
    CUdeviceptr memory;
    size_t available, count = 1;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(gpu_launch(sleep_short, stream, 1000) || gpu_launch(sleep_short, stream, 1000));
    if (strcmp(obstacle, "collectives") == 0)
        OK(gpu_launch(collective, stream, 1000));
    if (strcmp(obstacle, "memory_nodes") == 0)
        OK(cuMemAllocAsync(&memory, 8, stream) || cuMemFreeAsync(memory, stream));
    for (int i = 0; strcmp(obstacle, "room") == 0 && i < 4000; i++)
        OK(gpu_launch(gpu.empty, stream, 0));
    OK(cuStreamEndCapture(stream, &graph));
    CUgraphNode first;
    OK(cuGraphGetNodes(graph, &first, &count));
    if (strcmp(obstacle, "conditional") == 0)
        add_conditional(graph);
    CUstream other;
    if (strcmp(obstacle, "busy") == 0)
        OK(cuStreamCreate(&other, STREAM_NON_BLOCKING) ||
           cuLaunchHostFunc(other, wait_for_end, NULL));
    if (strcmp(obstacle, "device_control") == 0)
        OK(cuGraphKernelNodeSetAttribute(first, ATTRIBUTE_DEVICE_UPDATABLE, &(unsigned){1}));
    CUgraph executable = instantiate(graph);
    OK(cuMemGetInfo_v2(&available, &(size_t){0}));
    if (strcmp(obstacle, "memory") == 0)
        sim_take_memory(available - 100 * MIB);
    if (strcmp(obstacle, "driver") == 0)
        sim_inject_error("cuGraphInstantiateWithFlags", OUT_OF_MEMORY, 1);
    if (strcmp(obstacle, "profiler") == 0)
        start_profiler();
    for (int i = strcmp(obstacle, "rare") == 0 ? 2 : 8; i > 0; i--)
        OK(cuGraphLaunch(executable, stream) || cuStreamSynchronize(stream));
    SHOW(sim_executables());
    has_ended = true;
}

static _Atomic int running, overlaps;

static void run_alone(void *unused)
{
    (void)unused;
    overlaps += running++;
    sleep_ms(4);
    running--;
}

static void *launch_on_own_stream(void *executable)
{
    CUstream own;
    OK(cuCtxSetCurrent(gpu.context) || cuStreamCreate(&own, STREAM_NON_BLOCKING));
    for (int i = 0; i < 40; i++)
        OK(cuGraphLaunch(executable, own));
    return NULL;
}

static CUgraph graph_that_runs_alone(void)
{
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL) || gpu_launch(sleep_short, stream, 1000));
    OK(cuLaunchHostFunc(stream, run_alone, NULL) || cuStreamEndCapture(stream, &graph));
    return instantiate(graph);
}

SCENARIO(graph_on_many_streams)
{
    start();
    CUgraph executable = graph_that_runs_alone();
    for (int i = 0; i < 6; i++) {
        CUstream own;
        OK(cuStreamCreate(&own, STREAM_NON_BLOCKING) || cuGraphLaunch(executable, own));
    }
    OK(cuCtxSynchronize());
    SHOW(overlaps);
}

SCENARIO(graph_on_many_threads)
{
    start();
    CUgraph executable = graph_that_runs_alone();
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        OK(pthread_create(&threads[i], NULL, launch_on_own_stream, executable));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        OK(pthread_join(threads[i], NULL));
    OK(cuCtxSynchronize());
    SHOW(overlaps);
}

static void note_release(void *is_released)
{
    *(bool *)is_released = true;
}

SCENARIO(graph_with_user_object)
{
    start();
    for (int is_updated = 0; is_updated < 2; is_updated++) {
        bool is_released = false;
        CUuserObject object;
        CUgraph graph = capture(sleep_short, 1000, 2);
        OK(cuUserObjectCreate(&object, &is_released, note_release, 1, 1));
        OK(cuGraphRetainUserObject(graph, object, 1, 1));
        CUgraph executable = instantiate(graph);
        OK(cuGraphDestroy(graph));
        replay(executable, 4);
        SHOW(is_released);
        OK(is_updated
               ? cuGraphExecUpdate_v2(executable, capture(sleep_long, 1000, 2), (uint64_t[3]){0})
               : cuGraphExecDestroy(executable));
        SHOW(is_released);
    }
}

SCENARIO(twin_fails_to_launch)
{
    start();
    static int counter[4];
    CUgraph executable = instantiate(capture(gpu.add_one, (uintptr_t)counter, 1));
    replay(executable, 2);
    if (getenv("LD_PRELOAD"))
        sim_inject_error("cuGraphLaunch", OUT_OF_MEMORY, 1);
    replay(executable, 5);
    SHOW(counter[0]);
    SHOW(sim_executables());
}

SCENARIO(twin_meets_trouble)
{
    start();
    replay(instantiate(capture(sleep_short, 1000, 2)), 4);
    fprintf(stderr, "%lu ", sim_executables());
    if (strcmp(arguments[0], "reset") == 0)
        OK(cuDevicePrimaryCtxReset_v2(0));
    else
        EXPECT(cuMemAlloc_v2(&(CUdeviceptr){0}, UINT64_C(1) << 50) == OUT_OF_MEMORY);
    fprintf(stderr, "%lu %lu\n", sim_executables(), sim_stale_uses());
}

SCENARIO(graph_updated_for_each_launch)
{
    start();
    CUgraph executable = instantiate(capture(sleep_short, 1000, 3));
    for (int i = 0; i < 300; i++) {
        CUgraph graph = capture(i % 3 ? sleep_short : sleep_long, 1000, 3);
        OK(cuGraphExecUpdate_v2(executable, graph, (uint64_t[3]){0}) || cuGraphDestroy(graph));
        OK(cuGraphLaunch(executable, stream) || cuStreamSynchronize(stream));
    }
}

SCENARIO(graph_with_programmatic_edges)
{
    start();
    struct launch_attribute overlap = {ATTRIBUTE_OVERLAPS, {1}};
    struct launch_config config = {{1, 1, 1}, {1, 1, 1}, 0, stream, &overlap, 1};
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    for (int i = 0; i < 4; i++)
        OK(cuLaunchKernelEx(&config, sleep_short, (void *[]){&(uint64_t){NS_PER_MS}}, NULL));
    OK(cuStreamEndCapture(stream, &graph));
    replay(instantiate(graph), 5);
    SHOW(sim_programmatic_edges());
}

// One model at two sizes, which differ only in their grids and their times.
SCENARIO(graphs_of_two_sizes)
{
    start();
    for (unsigned size = 1; size <= 20; size += 19) {
        CUgraph graph;
        OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
        OK(cuLaunchKernel(sleep_long, size, 1, 1, 1, 1, 1, 0, stream,
                          (void *[]){&(uint64_t){size * NS_PER_MS}}, NULL));
        OK(cuStreamEndCapture(stream, &graph));
        replay(instantiate(graph), size == 1 ? 100 : 4);
    }
}

SCENARIO(many_graphs)
{
    start();
    unsigned long most = 0;
    for (unsigned long made = 1; made <= 12; made++) {
        replay(instantiate(capture(gpu.empty, 0, 1000)), 3);
        most = max_u64(most, sim_executables() - made);
    }
    fprintf(stderr, "%lu\n", most);
}

SCENARIO(graph_in_segments)
{
    start();
    CUgraph old = instantiate(capture(sleep_long, 0, 2)),
            new = instantiate(capture(gpu.empty, 0, 3));
    replay(old, 10);
    for (long i = number_in(arguments[0]); i > 0; i--)
        OK(cuGraphLaunch(new, stream) || cuStreamSynchronize(stream));
}
