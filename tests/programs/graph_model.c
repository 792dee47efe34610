// Random graphs, updates and launches. Its kernels count their own runs, which it prints.
// It runs on a real driver too.
#include "scenario.h"

enum {
    KINDS = 3,
    MOST_NODES = 12,
    EXECUTABLES = 3
};

#define COUNTER(name)                                                                              \
    ".visible .entry " name "(.param .u64 at) { .reg .u64 a; .reg .u32 r; ld.param.u64 a, [at]; "  \
    "cvta.to.global.u64 a, a; atom.global.add.u32 r, [a], 1; ret; }\n"
static const char image[] = ".version 6.0\n.target sm_50\n.address_size 64\n" COUNTER("add_one_0")
    COUNTER("add_one_1") COUNTER("add_one_2");

struct model {
    unsigned seed; // Of its edges.
    CUgraph graph, executable;
    CUgraphNode kernels[2 * MOST_NODES], child;
    size_t kernel_count;
};

static CUfunction kernels[KINDS];
static unsigned luck;

static unsigned draw(unsigned *seed, size_t limit)
{
    return (unsigned)rand_r(seed) % (unsigned)limit;
}

static struct kernel_node any_kernel(CUdeviceptr counters)
{
    static CUdeviceptr argument;
    static void *list[] = {&argument};
    unsigned kind = draw(&luck, KINDS);
    argument = counters + kind * sizeof(int);
    return (struct kernel_node){kernels[kind], {1, 1, 1}, {1, 1, 1}, .arguments = list};
}

// The same seed gives the same edges, and `luck` picks the kernels.
// NOLINTNEXTLINE(misc-no-recursion): one level.
static void build(struct model *model, CUdeviceptr counters, bool has_child)
{
    unsigned seed = model->seed;
    CUgraphNode nodes[MOST_NODES], after[MOST_NODES];
    OK(cuGraphCreate(&model->graph, 0));
    for (size_t i = 0, count = 2 + draw(&seed, MOST_NODES - 2); i < count; i++) {
        size_t edges = 0;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (draw(&seed, 3) == 0)
                after[edges++] = nodes[earlier];
        if (has_child && i == 1) {
            struct model child = {.seed = model->seed + 1};
            build(&child, counters, false);
            OK(cuGraphAddChildGraphNode(&nodes[i], model->graph, after, edges, child.graph));
            OK(cuGraphDestroy(child.graph));
            model->child = nodes[i];
        } else {
            struct kernel_node params = any_kernel(counters);
            OK(cuGraphAddKernelNode_v2(&nodes[i], model->graph, after, edges, &params));
            model->kernels[model->kernel_count++] = nodes[i];
        }
    }
}

static void change(struct model *model, CUdeviceptr counters)
{
    CUgraphNode node = model->kernels[draw(&luck, model->kernel_count)];
    struct model fresh = {.seed = model->seed};
    unsigned choice = draw(&luck, 12);
    if (choice < 5) {
        struct kernel_node params = any_kernel(counters);
        OK(cuGraphExecKernelNodeSetParams_v2(model->executable, node, &params));
    } else if (choice < 9) {
        OK(cuGraphNodeSetEnabled(model->executable, node, draw(&luck, 2)));
    } else if (choice == 9) {
        fresh.seed++;
        build(&fresh, counters, false);
        OK(cuGraphExecChildGraphNodeSetParams(model->executable, model->child, fresh.graph));
    } else {
        // The second has other edges, and so fails.
        fresh.seed += choice == 11 ? 1000 : 0;
        build(&fresh, counters, choice == 10);
        SHOW(cuGraphExecUpdate_v2(model->executable, fresh.graph, (uint64_t[3]){0}));
    }
    if (fresh.graph)
        OK(cuGraphDestroy(fresh.graph));
}

SCENARIO(random_graphs)
{
    luck = (unsigned)number_in(arguments[0]);
    CUcontext context;
    CUdeviceptr memory;
    int runs[EXECUTABLES][KINDS] = {0};
    OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    OK(cuMemAlloc_v2(&memory, sizeof runs) || cuMemcpyHtoD_v2(memory, runs, sizeof runs));
    OK(cuCtxSynchronize());
    CUmodule module;
    CUstream streams[2];
    OK(cuModuleLoadData(&module, image));
    for (int i = 0; i < KINDS; i++) {
        char name[32];
        snprintf(name, sizeof name, "add_one_%d", i);
        OK(cuModuleGetFunction(&kernels[i], module, name));
    }
    OK(cuStreamCreate(&streams[0], STREAM_NON_BLOCKING) || cuStreamCreate(&streams[1], 0));
    struct model models[EXECUTABLES] = {0};
    for (int step = 0; step < number_in(arguments[1]); step++) {
        unsigned which = draw(&luck, EXECUTABLES), choice = draw(&luck, 40);
        struct model *model = &models[which];
        if (!model->executable) {
            *model = (struct model){.seed = draw(&luck, 1000)};
            build(model, memory + which * sizeof *runs, true);
            OK(cuGraphInstantiateWithFlags(&model->executable, model->graph, 0));
        } else if (choice < 2) {
            OK(cuCtxSynchronize() || cuGraphExecDestroy(model->executable));
            OK(cuGraphDestroy(model->graph));
            model->executable = NULL;
        } else if (choice < 12) {
            change(model, memory + which * sizeof *runs);
        } else {
            OK(cuGraphLaunch(model->executable, streams[draw(&luck, 2)]));
        }
    }
    OK(cuCtxSynchronize() || cuMemcpyDtoH_v2(runs, memory, sizeof runs));
    for (int kind = 0; kind < KINDS; kind++)
        printf("add_one_%d %d\n", kind, runs[0][kind] + runs[1][kind] + runs[2][kind]);
}
