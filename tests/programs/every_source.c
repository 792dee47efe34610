// A loop that keeps as many of cutrace's sources busy as the simulated driver allows.
#include "../libraries/c10.h"
#include "nccl.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    LAUNCHES = 100,
    TENSORS = 8,
    TENSOR_BYTES = 4096,
    FIRST_GPU = 1,
    COMMUNICATOR = 7
};

static struct gpu gpu;
static CUstream stream;
static CUgraph steady, updated;
static CUgraphNode updated_node;
static CUevent event;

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

static void run_round(void)
{
    CUdeviceptr memory;
    struct kernel_node params = sleeper();
    nvtx_push("round");
    OK(cuMemAlloc_v2(&memory, 256) || cuMemsetD8Async(memory, 0, 256, stream));
    for (size_t i = 0; i < TENSORS; i++)
        report_tensor(1 + i, 1);
    for (unsigned i = 0; i < LAUNCHES; i++)
        OK(cuCtxGetDevice(&(int){0}) ||
           cuLaunchKernel(gpu.empty, 1 + i, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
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
    nccl_start(stream, "ncclDevKernel_Generic");
    nccl_init(COMMUNICATOR, 2, 0);
    steady = make_graph(&(CUgraphNode){0});
    updated = make_graph(&updated_node);
    OK(cuMemAlloc_v2(&(CUdeviceptr){0}, 4321));
    report_tensor(0, 1);
    for (uint64_t most = (uint64_t)number_in(arguments[1]); *rounds < most; ++*rounds)
        run_round();
}
