// Many calls and many threads: folding, dropping and flushing.
#include "scenario.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static struct gpu gpu;
static long rounds;

SCENARIO(getters)
{
    gpu = gpu_start();
    long failures = 0;
    unsigned long earlier = sim_calls("cuCtxGetCurrent");
    for (long i = 0; i < number_in(arguments[0]); i++) {
        CUcontext context;
        int value;
        OK(cuCtxGetCurrent(&context));
        EXPECT(context == gpu.context);
        failures += cuDeviceGetAttribute(&value, 1, i % 1000 == 999 ? 77 : 0) != SUCCESS;
    }
    SHOW(failures);
    SHOW(sim_calls("cuCtxGetCurrent") - earlier);
}

// Takes launch, configured launch, fill, getter, allocation or update of a node, and a count.
SCENARIO(repeats)
{
    gpu = gpu_start();
    CUcontext context;
    CUdeviceptr memory;
    OK(cuMemAlloc_v2(&memory, 8));
    // Across the end of a page they would take the long way.
    static alignas(128) struct launch_attribute attribute = {8, {1}};
    static alignas(64) struct launch_config config = {{1, 1, 1}, {1, 1, 1}, 0, NULL, &attribute, 1};
    CUgraph graph, executable = NULL;
    CUgraphNode node = NULL;
    struct kernel_node params = {gpu.empty, {1, 1, 1}, {1, 1, 1}, .arguments = NULL};
    if (arguments[0][0] == 'u')
        OK(cuGraphCreate(&graph, 0) || cuGraphAddKernelNode_v2(&node, graph, NULL, 0, &params) ||
           cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (long left = number_in(arguments[1]); left > 0; left--) {
        if (arguments[0][0] == 'u')
            OK(cuGraphExecKernelNodeSetParams_v2(executable, node, &params));
        else if (arguments[0][0] == 'l')
            OK(gpu_launch(gpu.empty, NULL, 0));
        else if (arguments[0][0] == 'c')
            OK(cuLaunchKernelEx(&config, gpu.empty, NULL, NULL));
        else if (arguments[0][0] == 'f')
            OK(cuMemsetD8Async(memory, 0, 8, NULL));
        else if (arguments[0][0] == 'g')
            OK(cuCtxGetCurrent(&context));
        else
            OK(cuMemAlloc_v2(&memory, 8) || cuMemFree_v2(memory));
    }
}

SCENARIO(getter_calms_down)
{
    gpu = gpu_start();
    int device;
    for (int i = 0; i < 10000; i++)
        OK(cuCtxGetDevice(&device));
    sleep_ms(2500);
    OK(cuCtxSynchronize());
    OK(cuCtxGetDevice(&device));
}

static void *work(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "worker-%d", *(int *)number);
    pthread_setname_np(pthread_self(), name);
    OK(cuCtxSetCurrent(gpu.context));
    for (long i = 0; i < rounds; i++) {
        int device;
        OK(cuCtxGetDevice(&device));
        OK(cuLaunchKernel(gpu.empty, (unsigned)i + 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    }
    return NULL;
}

static void run_workers(long count)
{
    pthread_t threads[64];
    int numbers[64];
    EXPECT(count <= 64);
    for (int i = 0; i < count; i++) {
        numbers[i] = i;
        OK(pthread_create(&threads[i], NULL, work, &numbers[i]));
    }
    for (int i = 0; i < count; i++)
        OK(pthread_join(threads[i], NULL));
}

// Takes the number of waves, the threads in each, and the launches of each thread.
SCENARIO(threads)
{
    gpu = gpu_start();
    rounds = number_in(arguments[2]);
    for (long wave = 0; wave < number_in(arguments[0]); wave++)
        run_workers(number_in(arguments[1]));
    SHOW(sim_calls("cuLaunchKernel"));
}

// The first thread makes the last call, well after a second one has made many.
SCENARIO(first_thread_calls_last)
{
    rounds = number_in(arguments[0]);
    gpu = gpu_start();
    sleep_ms(100);
    run_workers(1);
    sleep_ms(5);
    OK(cuCtxSynchronize());
}

SCENARIO(renames_thread)
{
    gpu_start();
    pthread_setname_np(pthread_self(), "renamed");
    OK(cuCtxSynchronize());
    sleep_ms(1500);
    OK(cuCtxSynchronize());
}

static void *start_gpu(void *unused)
{
    gpu = gpu_start();
    return unused;
}

SCENARIO(main_never_calls)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, start_gpu, NULL));
    OK(pthread_join(thread, NULL));
    rounds = 10;
    for (int wave = 0; wave < 50; wave++)
        run_workers(2);
}

static void limit_file_size(rlim_t bytes)
{
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}));
}

// The disk fills, more launches are made than memory holds, and then there may be room again.
SCENARIO(disk_fills)
{
    limit_file_size(20000);
    gpu = gpu_start();
    for (long i = 0; i < 400000; i++)
        EXPECT(cuLaunchKernel(gpu.empty, i % 100 != 0, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) ==
               (i % 100 ? SUCCESS : INVALID_VALUE));
    if (arguments[0]) {
        sleep_ms(1000);
        limit_file_size(RLIM_INFINITY);
    }
    OK(cuCtxSynchronize());
    puts("finished");
}

SCENARIO(trickles)
{
    for (int i = 0; i < 40; i++) {
        cuCtxSynchronize();
        sleep_ms(100);
    }
}

SCENARIO(hangs)
{
    gpu = gpu_start();
    OK(gpu_launch(gpu.sleep, NULL, 100000000000));
    puts("waiting");
    cuStreamSynchronize(NULL);
}
