// A loop that keeps as many of cutrace's sources busy as the simulated driver allows.
#include "../libraries/c10.h"
#include "nccl.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    LAUNCHES = 100,
    LAYERS = 2, // Each makes two of those.
    TENSORS = 8,
    TENSOR_BYTES = 4096,
    FIRST_GPU = 1,
    COMMUNICATOR = 7
};

// Positions in the table of xla_cuda_plugin.c.
enum {
    PJRT_UPLOAD = 5 + 22,
    PJRT_EXECUTE = 5 + 55,
    PJRT_DESTROY = 5 + 58
};

// From places/autograd.c.
void forward(void (*kernel)(void), void (*gradient)(void), int is_leaf);
void backward(void);

static struct gpu gpu;
static CUstream stream;
static CUgraph steady, updated;
static CUgraphNode updated_node;
static CUevent event;
static uint64_t (**pjrt)(uint64_t *words);

static void report_tensor(size_t number, int sign)
{
    static size_t allocated;
    int64_t size = (int64_t)sign * TENSOR_BYTES;
    void *address = (void *)((number + 1) << 22); // NOLINT(performance-no-int-to-ptr)
    c10_report(address, size, allocated += (size_t)size, (size_t)1 << 40, FIRST_GPU);
}

static struct kernel_node sleeper(void)
{
    static uint64_t ns;
    static void *list[] = {&ns};
    return (struct kernel_node){gpu.sleep, {1, 1, 1}, {1, 1, 1}, .arguments = list};
}

static CUgraph make_graph(CUgraphNode *node)
{
    CUgraph graph, executable;
    struct kernel_node params = sleeper();
    OK(cuGraphCreate(&graph, 0) || cuGraphAddKernelNode_v2(node, graph, NULL, 0, &params));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void launch(unsigned blocks)
{
    OK(cuCtxGetDevice(&(int){0}) ||
       cuLaunchKernel(gpu.empty, blocks, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
}

static void launch_layer(void)
{
    launch(LAUNCHES);
}

static void launch_gradient(void)
{
    OK(cuCtxSetCurrent(gpu.context));
    launch(LAUNCHES + 1);
}

// An array is uploaded, and donated to a computation with one output.
static void step_in_jax(void)
{
    static const uint64_t plan[] = {0, 1, TENSOR_BYTES};
    uint64_t upload[32] = {[5] = (uintptr_t)&plan[2]}, output = 0;
    uint64_t *input = &upload[14], *lists[] = {input, &output};
    OK(pjrt[PJRT_UPLOAD](upload));
    OK(pjrt[PJRT_EXECUTE]((uint64_t[32]){
        [2] = (uintptr_t)plan, [4] = (uintptr_t)&lists[0], 1, 1, (uintptr_t)&lists[1]}));
    OK(pjrt[PJRT_DESTROY]((uint64_t[32]){[2] = *input}));
    OK(pjrt[PJRT_DESTROY]((uint64_t[32]){[2] = output}));
}

static void run_round(void)
{
    CUdeviceptr memory;
    struct kernel_node params = sleeper();
    nvtx_push("round");
    OK(cuMemAlloc_v2(&memory, 256) || cuMemsetD8Async(memory, 0, 256, stream));
    for (size_t i = 0; i < TENSORS; i++)
        report_tensor(1 + i, 1);
    for (unsigned i = 0; i < LAUNCHES - 2 * LAYERS; i++)
        launch(1 + i);
    for (size_t i = 0; i < LAYERS; i++)
        forward(launch_layer, launch_gradient, 0);
    backward();
    step_in_jax();
    OK(cuGraphExecKernelNodeSetParams_v2(updated, updated_node, &params));
    OK(cuGraphLaunch(steady, stream) || cuGraphLaunch(updated, stream));
    nccl_run((struct nccl_operation){"AllReduce", COMMUNICATOR, .bytes = 1024});
    OK(cuLaunchHostFunc(stream, do_nothing, NULL) || cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(stream, event, 0) || cuStreamSynchronize(stream));
    for (size_t i = 0; i < TENSORS; i++)
        report_tensor(1 + i, -1);
    OK(cuMemFree_v2(memory));
    nvtx_pop();
}

// Arguments: a file in which it keeps the count of whole rounds, and the most that it runs.
SCENARIO(uses_every_source)
{
    _Atomic uint64_t *rounds = mmap(NULL, sizeof *rounds, PROT_READ | PROT_WRITE, MAP_SHARED,
                                    open(arguments[0], O_RDWR), 0);
    EXPECT(rounds != MAP_FAILED);
    gpu = gpu_start();
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING) || cuEventCreate(&event, 0));
    void *(*get_table)(void) = dlsym(dlopen("xla_cuda_plugin.so", RTLD_NOW), "GetPjrtApi");
    EXPECT(get_table);
    pjrt = get_table();
    nccl_start(stream, "ncclDevKernel_Generic");
    nccl_init(COMMUNICATOR, 2, 0);
    steady = make_graph(&(CUgraphNode){0});
    updated = make_graph(&updated_node);
    OK(cuMemAlloc_v2(&(CUdeviceptr){0}, 4321));
    report_tensor(0, 1);
    for (uint64_t most = (uint64_t)number_in(arguments[1]); *rounds < most; ++*rounds)
        run_round();
}
