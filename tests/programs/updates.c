// Graphs that are updated node by node before each launch, as XLA's are.
#include "scenario.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    PAGE = 4096,
    // As in a step of a small JAX model, whose calls of cuBLAS are child graphs.
    KERNELS = 13,
    CHILDREN = 7
};

static struct gpu gpu;
static CUstream stream;
static CUgraph graph, executable;

static void start(void)
{
    gpu = gpu_start();
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING) || cuGraphCreate(&graph, 0));
}

static struct kernel_node params_of(CUfunction kernel)
{
    static uint64_t zero;
    static void *arguments[] = {&zero};
    return (struct kernel_node){kernel, {1, 1, 1}, {1, 1, 1}, .arguments = arguments};
}

static CUgraph capture(CUfunction kernel)
{
    CUgraph child;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED) || gpu_launch(kernel, stream, 0));
    OK(cuStreamEndCapture(stream, &child));
    return child;
}

static void launch(void)
{
    OK(cuGraphLaunch(executable, stream) || cuStreamSynchronize(stream));
}

// Takes a count of steps, and prints how long the updates of one took.
SCENARIO(steps_of_xla)
{
    // Across the end of a page they would take the long way.
    static _Alignas(128) struct kernel_node params;
    CUgraphNode kernels[KERNELS], parents[CHILDREN];
    CUgraph children[CHILDREN][2];
    start();
    params = params_of(gpu.empty);
    for (int i = 0; i < KERNELS; i++)
        OK(cuGraphAddKernelNode_v2(&kernels[i], graph, NULL, 0, &params));
    for (int i = 0; i < CHILDREN; i++) {
        children[i][0] = capture(gpu.sleep);
        children[i][1] = capture(gpu.sleep);
        OK(cuGraphAddChildGraphNode(&parents[i], graph, NULL, 0, children[i][0]));
    }
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    double total_ns = 0;
    long steps = number_in(arguments[0]);
    for (long step = 0; step < steps; step++) {
        total_ns -= own_time_ns();
        for (int i = 0; i < KERNELS; i++) {
            OK(cuGraphExecKernelNodeSetParams_v2(executable, kernels[i], &params));
            if (i < CHILDREN)
                OK(cuGraphExecChildGraphNodeSetParams(executable, parents[i],
                                                      children[i][step % 2]));
        }
        total_ns += own_time_ns();
        launch();
    }
    printf("%.0f\n", total_ns / (double)steps);
}

// Each round undoes an update of a node inside a child graph, and then repeats it.
SCENARIO(updates_inside_a_child)
{
    CUgraphNode parent, inner;
    CUgraph embedded;
    start();
    CUgraph child = capture(gpu.empty);
    OK(cuGraphAddChildGraphNode(&parent, graph, NULL, 0, child));
    OK(cuGraphChildGraphNodeGetGraph(parent, &embedded));
    OK(cuGraphGetNodes(embedded, &inner, &(size_t){1}));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    struct kernel_node params = params_of(gpu.sleep);
    for (long round = number_in(arguments[0]); round > 0; round--) {
        OK(cuGraphExecChildGraphNodeSetParams(executable, parent, child));
        launch();
        OK(cuGraphExecKernelNodeSetParams_v2(executable, inner, &params));
        launch();
    }
}

static _Atomic long turn;

static void *launch_at_each_turn(void *rounds)
{
    CUstream own;
    OK(cuCtxSetCurrent(gpu.context) || cuStreamCreate(&own, STREAM_NON_BLOCKING));
    for (long round = 0; round < *(long *)rounds; round++) {
        while (turn != 2 * round + 1)
            sched_yield();
        OK(cuGraphLaunch(executable, own));
        turn++;
    }
    return NULL;
}

// Two threads launch the graph at once after it is made, and after each kind of update.
SCENARIO(races_after_updates)
{
    CUgraphNode node;
    pthread_t thread;
    long rounds = number_in(arguments[0]);
    start();
    struct kernel_node params[] = {params_of(gpu.empty), params_of(gpu.sleep)};
    OK(cuGraphAddKernelNode_v2(&node, graph, NULL, 0, &params[0]));
    OK(pthread_create(&thread, NULL, launch_at_each_turn, &rounds));
    for (long round = 0; round < rounds; round++) {
        if (round % 3 == 0)
            OK((executable && cuGraphExecDestroy(executable)) ||
               cuGraphInstantiateWithFlags(&executable, graph, 0));
        else if (round % 3 == 1)
            OK(cuGraphExecKernelNodeSetParams_v2(executable, node, &params[1]));
        else
            OK(cuGraphExecUpdate_v2(executable, graph, (uint64_t[3]){0}));
        turn++;
        OK(cuGraphLaunch(executable, stream));
        while (turn % 2)
            sched_yield();
        OK(cuCtxSynchronize());
    }
    OK(pthread_join(thread, NULL));
}

static int update_from(void *address, CUgraphNode node, CUfunction kernel, unsigned grid)
{
    struct kernel_node *params = address;
    *params = params_of(kernel);
    params->grid[0] = grid;
    params->shared_bytes = 24;
    return cuGraphExecKernelNodeSetParams_v2(executable, node, params);
}

// Takes how often to repeat each form. Only an update that is like the last has a short cut.
SCENARIO(update_forms)
{
    CUgraphNode node;
    start();
    char *pages =
        mmap(NULL, 3UL * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *second = pages + PAGE, *forbidden = second + PAGE;
    OK(mprotect(forbidden, PAGE, PROT_NONE));
    struct kernel_node first = params_of(gpu.empty);
    OK(cuGraphAddKernelNode_v2(&node, graph, NULL, 0, &first));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int form = 0; form < 6; form++) {
        for (long left = number_in(arguments[0]); left > 0; left--) {
            if (form < 3)
                OK(update_from(pages, node, form ? gpu.sleep : gpu.empty, form < 2 ? 5 : 6));
            else if (form == 3)
                OK(update_from(second - 16, node, gpu.empty, 7));
            else if (form == 4)
                EXPECT(update_from(pages, node, gpu.sleep, 0) == INVALID_VALUE);
            else
                EXPECT(cuGraphExecKernelNodeSetParams_v2(executable, NULL, (void *)forbidden));
        }
        launch();
    }
}
