// Callbacks, capture and device errors.
#include "scenario.h"

#include <pthread.h>

static void count_and_call(void *count)
{
    int device;
    *(int *)count += cuCtxGetDevice(&device) == NOT_PERMITTED;
}

static void keep_status(CUstream stream, int status, void *kept)
{
    (void)stream;
    *(int *)kept = status;
}

SCENARIO(callbacks)
{
    struct gpu gpu = gpu_start();
    CUstream stream;
    int refusals = 0, status = -1;
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    OK(cuLaunchHostFunc(stream, count_and_call, &refusals));
    OK(gpu_launch(gpu.sleep, stream, 300000000));
    OK(gpu_launch(gpu.trap, stream, 0));
    OK(cuLaunchHostFunc(stream, count_and_call, &refusals));
    OK(cuStreamAddCallback(stream, keep_status, &status, 0));
    SHOW(cuStreamSynchronize(stream));
    SHOW(refusals);
    SHOW(status);
    SHOW(gpu_launch(gpu.empty, stream, 0));
}

static void *query_event(void *event)
{
    SHOW(cuEventQuery(event));
    return NULL;
}

SCENARIO(capture)
{
    struct gpu gpu = gpu_start();
    CUstream stream, other;
    CUdeviceptr values;
    CUgraph graph, executable;
    int result;
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamCreate(&other, STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&values, 64));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(gpu_launch(gpu.add_one, stream, values));
    OK(gpu_launch(gpu.empty, other, 0));
    OK(cuLaunchKernel_ptsz(gpu.empty, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    sleep_ms(600);
    OK(gpu_launch(gpu.add_one, stream, values));
    SHOW(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 3; i++)
        OK(cuGraphLaunch(executable, stream));
    OK(gpu_launch(gpu.add_one, stream, values));
    OK(cuMemcpyDtoH_v2(&result, values, sizeof result));
    SHOW(result);
}

// Shows that the simulated driver would notice if cutrace broke one of these rules.
SCENARIO(capture_rules)
{
    struct gpu gpu = gpu_start();
    CUstream stream;
    CUevent event;
    CUgraph graph;
    pthread_t thread;
    OK(cuStreamCreate(&stream, 0));
    OK(cuEventCreate(&event, 0));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(pthread_create(&thread, NULL, query_event, event));
    OK(pthread_join(thread, NULL));
    SHOW(cuStreamEndCapture(stream, &graph));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED));
    SHOW(gpu_launch(gpu.empty, NULL, 0));
    SHOW(gpu_launch(gpu.empty, stream, 0));
    SHOW(cuStreamEndCapture(stream, &graph));
}

SCENARIO(no_context)
{
    int version, count, active;
    unsigned flags;
    CUcontext context;
    OK(cuDriverGetVersion(&version));
    sleep_ms(600);
    SHOW(cuDeviceGetCount(&count));
    SHOW(sim_calls("cuInit"));
    OK(cuInit(0));
    sleep_ms(600);
    OK(cuCtxGetCurrent(&context));
    SHOW(context != NULL);
    for (int device = 0; device < 2; device++) {
        OK(cuDevicePrimaryCtxGetState(device, &flags, &active));
        SHOW(active);
    }
    SHOW(sim_calls("cuInit") + sim_calls("cuDevicePrimaryCtxRetain") + sim_calls("cuCtxCreate_v2"));
}
