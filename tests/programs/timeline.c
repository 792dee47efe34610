// Work whose place on the device's timeline the tests predict.
#include "scenario.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define MS UINT64_C(1000000)

static struct gpu gpu_on(int device, bool is_primary)
{
    struct gpu gpu;
    if (is_primary) {
        OK(cuDevicePrimaryCtxRetain(&gpu.context, device));
        OK(cuCtxSetCurrent(gpu.context));
    } else {
        OK(cuCtxCreate_v2(&gpu.context, 0, device));
    }
    OK(cuModuleLoadData(&gpu.module, ".entry empty .entry sleep"));
    OK(cuModuleGetFunction(&gpu.empty, gpu.module, "empty"));
    OK(cuModuleGetFunction(&gpu.sleep, gpu.module, "sleep"));
    return gpu;
}

SCENARIO(timeline)
{
    struct gpu gpu = gpu_start();
    CUstream first, second;
    CUevent event;
    CUdeviceptr device;
    void *pinned;
    char pageable[4096] = "";
    OK(cuStreamCreate(&first, STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&second, STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, 0));
    OK(cuMemAlloc_v2(&device, 4096));
    OK(cuMemHostAlloc(&pinned, 4096, 0));

    OK(gpu_launch(gpu.sleep, first, 300 * MS));
    OK(cuEventRecord(event, first));
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuStreamWaitEvent(NULL, event, 0));
    OK(gpu_launch(gpu.sleep, second, 300 * MS));
    OK(cuEventSynchronize(event));
    OK(cuStreamSynchronize(second));

    OK(cuMemcpyHtoDAsync_v2(device, pinned, 4096, first));
    OK(cuMemsetD8Async(device, 1, 100, first));
    OK(cuMemcpyDtoH_v2(pageable, device + 2048, 0));
    OK(cuLaunchKernel_ptsz(gpu.empty, 3, 2, 1, 32, 1, 1, 5, NULL, NULL, NULL));
    SHOW(cuLaunchKernel(gpu.empty, 0, 0, 0, 0, 0, 0, 0, first, NULL, NULL));
    OK(gpu_launch(gpu.sleep, first, 200 * MS));
    OK(cuCtxSynchronize());
}

// Three contexts on two devices. Streams are used while another context is current.
SCENARIO(several_contexts)
{
    OK(cuInit(0));
    struct gpu gpus[3];
    CUstream streams[3];
    for (int i = 0; i < 3; i++) {
        gpus[i] = gpu_on(i > 0, i < 2);
        OK(cuStreamCreate(&streams[i], STREAM_NON_BLOCKING));
        OK(gpu_launch(gpus[i].empty, NULL, 0));
    }
    for (int i = 0; i < 3; i++) {
        CUcontext current;
        OK(gpu_launch(gpus[i].sleep, streams[i], 100 * MS));
        OK(cuCtxGetCurrent(&current));
        SHOW(current == gpus[2].context);
    }
    for (int i = 0; i < 3; i++)
        OK(cuStreamSynchronize(streams[i]));
    SHOW(sim_calls("cuCtxCreate_v2") + sim_calls("cuDevicePrimaryCtxRetain"));
    SHOW(sim_calls("cuStreamSynchronize") + sim_calls("cuCtxSynchronize") +
         sim_calls("cuEventSynchronize"));
}

static void *tear_down_often(void *device)
{
    for (int round = 0; round < 60; round++) {
        int way = round % 3;
        struct gpu gpu = gpu_on(*(int *)device, way != 0);
        for (int i = 0; i < 20; i++)
            OK(gpu_launch(gpu.sleep, NULL, 10000));
        if (round % 2)
            OK(cuCtxSynchronize());
        if (way == 0)
            OK(cuCtxDestroy_v2(gpu.context));
        if (way == 2)
            OK(cuDevicePrimaryCtxReset_v2(*(int *)device));
        if (way != 0)
            OK(cuDevicePrimaryCtxRelease_v2(*(int *)device));
    }
    return NULL;
}

SCENARIO(tears_down_while_busy)
{
    OK(cuInit(0));
    pthread_t threads[2];
    int devices[] = {0, 1};
    for (int i = 0; i < 2; i++)
        OK(pthread_create(&threads[i], NULL, tear_down_often, &devices[i]));
    for (int i = 0; i < 2; i++)
        OK(pthread_join(threads[i], NULL));
    sleep_ms(100);
    SHOW(sim_stale_uses());
}

SCENARIO(releases_but_keeps)
{
    struct gpu gpu = gpu_start();
    CUcontext again;
    OK(gpu_launch(gpu.sleep, NULL, 100 * MS));
    OK(cuDevicePrimaryCtxRetain(&again, 0));
    OK(cuDevicePrimaryCtxRelease_v2(0));
    OK(cuCtxSynchronize());
    OK(gpu_launch(gpu.sleep, NULL, 100000 * MS));
}

// Takes the milliseconds that a kernel lasts, in each of 12 streams.
SCENARIO(many_streams)
{
    struct gpu gpu = gpu_start();
    for (int i = 0; i < 12; i++) {
        CUstream stream;
        uint64_t ns = (uint64_t)number_in(arguments[0]) * MS;
        OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
        OK(gpu_launch(ns ? gpu.sleep : gpu.empty, stream, ns));
    }
    OK(cuCtxSynchronize());
    int mode = CAPTURE_GLOBAL;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    SHOW(mode);
}

// Takes the number of bursts, the launches in each, and the pause between them in milliseconds.
SCENARIO(bursts)
{
    struct gpu gpu = gpu_start();
    for (long burst = 0; burst < number_in(arguments[0]); burst++) {
        for (long i = 0; i < number_in(arguments[1]); i++) {
            OK(gpu_launch(gpu.empty, NULL, 0));
            for (volatile long spins = arguments[3] ? number_in(arguments[3]) : 0; spins > 0;
                 spins--)
                continue;
        }
        sleep_ms(number_in(arguments[2]));
    }
    fprintf(stderr, "%lu %lu\n", sim_calls("cuEventCreate"),
            sim_calls("cuEventRecord") + sim_calls("cuEventQuery") + sim_calls("cuStreamCreate"));
}

static _Atomic long total;

static void add_number(void *number)
{
    total += (long)(uintptr_t)number;
}

static void add_status(CUstream stream, int status, void *expected)
{
    total += 1000 * (status + (stream == expected));
}

static void nap(void *unused)
{
    (void)unused;
    sleep_ms(50);
}

SCENARIO(callback_kinds)
{
    struct gpu gpu = gpu_start();
    CUstream stream;
    CUgraph graph, executable;
    CUgraphNode nodes[8];
    CUdeviceptr values;
    size_t count = 8;
    struct host_node params;
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&values, 64));
    OK(cuLaunchHostFunc(stream, nap, NULL));
    OK(cuStreamAddCallback(stream, add_status, stream, 0));
    SHOW(cuStreamAddCallback(stream, add_status, stream, 77));
    SHOW(cuLaunchHostFunc(stream, NULL, NULL));

    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuLaunchHostFunc(stream, add_number, (void *)7));
    OK(gpu_launch(gpu.add_one, stream, values));
    OK(gpu_launch(gpu.add_one, stream, values));
    sleep_ms(200);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphGetNodes(graph, nodes, &count));
    OK(cuGraphHostNodeGetParams(nodes[0], &params));
    SHOW(count);
    SHOW(params.function == add_number && params.data == (void *)7);
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 3; i++)
        OK(cuGraphLaunch(executable, stream));
    OK(cuStreamSynchronize(stream));
    SHOW(total);
}

static long resident_kib(void)
{
    char sizes[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fgets(sizes, sizeof sizes, file));
    fclose(file);
    return number_in(strchr(sizes, ' ')) * 4;
}

// Callbacks with data of their own, events and launches, in two equal rounds.
SCENARIO(keeps_going)
{
    struct gpu gpu = gpu_start();
    CUevent event;
    OK(cuEventCreate(&event, 0));
    static char data[1 << 18];
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < sizeof data / 2; i++) {
            OK(cuLaunchHostFunc(NULL, add_number, data + round * sizeof data / 2 + i));
            OK(gpu_launch(gpu.empty, NULL, 0));
            OK(cuEventRecord(event, NULL));
            if (i % 256 == 0) {
                OK(cuCtxSynchronize());
                sleep_ms(2);
            }
        }
        printf("%ld\n", resident_kib());
    }
}

static struct gpu shared_gpu;

static void *launch_and_leave(void *waits)
{
    if (!shared_gpu.context)
        shared_gpu = gpu_start();
    OK(cuCtxSetCurrent(shared_gpu.context));
    OK(waits ? cuCtxSynchronize() : gpu_launch(shared_gpu.sleep, NULL, 100 * MS));
    return NULL;
}

SCENARIO(outlives_its_thread)
{
    for (int waits = 0; waits < 2; waits++) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, launch_and_leave, waits ? &thread : NULL));
        OK(pthread_join(thread, NULL));
    }
    puts("done");
    pthread_exit(NULL);
}
