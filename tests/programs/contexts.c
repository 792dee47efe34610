// Work that is meant to overlap, green contexts, and contexts that end beside others.
#include "scenario.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MS UINT64_C(1000000)

static struct gpu gpu;

// Arguments: a launch attribute's id, and its value. Every other launch has it, as when a plain
// kernel comes before a dependent one.
SCENARIO(launches_with_attribute)
{
    gpu = gpu_start();
    CUevent event;
    struct launch_attribute attributes[] = {
        {0}, {(int)number_in(arguments[0]), {(unsigned)number_in(arguments[1])}}};
    struct launch_config config = {{1, 1, 1}, {1, 1, 1}, .attributes = attributes, 2};
    OK(cuStreamCreate(&config.stream, 0) || cuEventCreate(&event, EVENT_WITHOUT_TIME));
    for (int i = 0; i < 10; i++) {
        OK(cuLaunchKernelEx(&config, gpu.sleep, (void *[]){&(uint64_t){10 * MS}}, NULL));
        OK(gpu_launch(gpu.sleep, config.stream, 10 * MS) || cuEventRecord(event, config.stream));
    }
    OK(cuCtxSynchronize());
    fprintf(stderr, "%lu\n", sim_timed_records(config.stream));
}

SCENARIO(uses_green_contexts)
{
    gpu = gpu_start();
    for (int round = 0; round < 3; round++) {
        CUcontext green;
        CUstream stream;
        OK(cuGreenCtxCreate(&green, NULL, 0, 1) || cuCtxSetCurrent(green));
        OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
        OK(gpu_launch(gpu.sleep, stream, 20 * MS) || gpu_launch(gpu.sleep, NULL, 20 * MS));
        OK(cuCtxSynchronize());
        sleep_ms(60);
        OK(cuStreamDestroy_v2(stream) || cuCtxSetCurrent(gpu.context));
        // The last green context then holds the last retain.
        if (round == 2)
            OK(cuDevicePrimaryCtxRelease_v2(0));
        OK(cuGreenCtxDestroy(green));
    }
    gpu = gpu_start();
    OK(gpu_launch(gpu.sleep, NULL, 20 * MS) || cuCtxSynchronize());
    SHOW(sim_green_misuses());
    SHOW(sim_stale_uses());
}

static void do_nothing(void *unused)
{
    (void)unused;
}

// Argument: "reset", if that is how the primary context ends.
SCENARIO(ends_primary_beside_another)
{
    CUcontext own, primary;
    gpu = gpu_start();
    OK(cuCtxCreate_v2(&own, 0, 0));
    for (int round = 0; round < 8; round++) {
        OK(gpu_launch(gpu.sleep, NULL, 40 * MS) || cuLaunchHostFunc(NULL, do_nothing, NULL));
        OK(arguments[0] && cuDevicePrimaryCtxReset_v2(0));
        OK(cuDevicePrimaryCtxRelease_v2(0) || cuDevicePrimaryCtxRetain(&primary, 0));
        OK(cuCtxSynchronize());
    }
    fprintf(stderr, "%lu\n", sim_calls("cuStreamCreate"));
}

static _Atomic bool is_stuck, is_destroyed;

static void stay_until_destroyed(void)
{
    is_stuck = true;
    while (!is_destroyed)
        sleep_ms(1);
}

// cutrace's thread is held inside the driver by something that only the destruction ends.
SCENARIO(destroys_context_while_poller_is_stuck)
{
    CUcontext own;
    gpu = gpu_start();
    OK(cuCtxCreate_v2(&own, 0, 0));
    sim_inside_next_call("cuEventQuery", stay_until_destroyed);
    OK(gpu_launch(gpu.empty, NULL, 0));
    while (!is_stuck)
        sleep_ms(1);
    OK(cuCtxDestroy_v2(own));
    unsigned long records = sim_calls("cuEventRecord");
    is_destroyed = true;
    sleep_ms(200);
    SHOW(sim_calls("cuEventRecord") - records);
}

static _Atomic long filler_calls;
static _Atomic bool is_backlog_full;

static void *fill_backlog(void *unused)
{
    for (;; filler_calls++)
        cuDriverGetVersion(&(int){0});
    return unused;
}

static void wait_for_full_backlog(void)
{
    OK(pthread_create(&(pthread_t){0}, NULL, fill_backlog, NULL));
    for (long seen = -1; seen != filler_calls; sleep_ms(300))
        seen = filler_calls;
    is_backlog_full = true;
}

static void *destroy_with_untimed_streams(void *unused)
{
    CUcontext own;
    CUstream stream;
    OK(cuCtxCreate_v2(&own, 0, 0));
    for (int i = 0; i < 200; i++)
        OK(cuStreamCreate(&stream, 0) || gpu_launch(gpu.sleep, stream, 2000 * MS));
    sim_inside_next_call("cuCtxDestroy_v2", wait_for_full_backlog);
    OK(cuCtxDestroy_v2(own));
    return unused;
}

// With CUTRACE_CALLS=all and a stalled disk, the other threads wait for the writer. This one needs
// only the lock.
SCENARIO(takes_lock_while_others_wait_for_disk)
{
    nvtx_push("all");
    gpu = gpu_start();
    OK(pthread_create(&(pthread_t){0}, NULL, destroy_with_untimed_streams, NULL));
    while (!is_backlog_full)
        sleep_ms(1);
    sleep_ms(3000);
    nvtx_blink();
    syscall(SYS_exit_group, 0);
}

// It has a graph with an allocation too, which makes the ledger look at graphs.
SCENARIO(updates_graph)
{
    gpu = gpu_start();
    CUstream stream;
    CUgraph graphs[2], executable;
    OK(cuStreamCreate(&stream, 0) || cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuMemAllocAsync(&(CUdeviceptr){0}, 8, stream) || cuStreamEndCapture(stream, &graphs[0]));
    OK(cuGraphInstantiateWithFlags(&executable, graphs[0], 0));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    for (int i = 0; i < 1000; i++)
        OK(gpu_launch(gpu.sleep, stream, 0));
    OK(cuStreamEndCapture(stream, &graphs[1]) ||
       cuGraphInstantiateWithFlags(&executable, graphs[1], 0));
    for (int i = 0; i <= 20000; i++) {
        OK(cuGraphExecUpdate_v2(executable, graphs[1], (uint64_t[3]){0}));
        if (i == 0)
            OK(cuGraphLaunch(executable, stream));
    }
    OK(cuCtxSynchronize());
    fprintf(stderr, "%lu\n", sim_calls("cuGraphNodeGetType") / 1000);
}

SCENARIO(adds_child_graphs)
{
    gpu = gpu_start();
    CUgraph parent;
    struct child_node cloned = {.type = NODE_CHILD_GRAPH},
                      moved = {NODE_CHILD_GRAPH, .is_moved = true};
    OK(cuGraphCreate(&parent, 0) || cuGraphCreate(&moved.graph, 0));
    OK(cuGraphCreate(&cloned.graph, 0)); // cloned
    OK(cuGraphAddNode_v2(&(CUgraphNode){0}, parent, NULL, NULL, 0, &cloned));
    OK(cuGraphAddNode_v2(&(CUgraphNode){0}, parent, NULL, NULL, 0, &moved));
    OK(cuGraphDestroy(parent));
}

SCENARIO(takes_from_drivers_pools)
{
    const int locations[][2] = {{LOCATION_HOST}, {LOCATION_HOST_NUMA}, {LOCATION_DEVICE, 1}};
    gpu = gpu_start();
    for (size_t i = 0; i < 3; i++) {
        uint64_t pool;
        OK(i == 1 ? cuMemGetMemPool(&pool, locations[i], 1)
                  : cuMemGetDefaultMemPool(&pool, locations[i], 1));
        OK(cuMemAllocFromPoolAsync(&(CUdeviceptr){0}, 1000 << i, pool, NULL));
    }
}
