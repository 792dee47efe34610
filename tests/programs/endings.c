// Programs that end badly. The comments at the ends of lines are for the tests.
#include "scenario.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define MS UINT64_C(1000000)
#define HOUR_NS (3600000 * MS)
enum {
    ILLEGAL_ADDRESS = 700,
    ASSERTION = 710,
    ROUNDS = 6000
};

static struct gpu gpu;
static CUstream stream;
static CUfunction plain, other, picker, own;
static _Atomic int error, no_error;

// The names are as a library's would be, but for the last.
static void prepare(void)
{
    CUmodule module;
    gpu = gpu_start();
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    OK(cuModuleLoadData(&module, ".entry at::faulty_add .entry at::faulty_mul "
                                 ".entry at::faulty_index .entry faulty_own"));
    OK(cuModuleGetFunction(&plain, module, "at::faulty_add") ||
       cuModuleGetFunction(&other, module, "at::faulty_mul") ||
       cuModuleGetFunction(&picker, module, "at::faulty_index") ||
       cuModuleGetFunction(&own, module, "faulty_own"));
}

static int launch(CUfunction kernel, unsigned blocks, _Atomic int *result)
{
    return cuLaunchKernel(kernel, blocks, 1, 1, 1, 1, 1, 0, stream, (void *[]){&result}, NULL);
}

static OWN_FRAME void step(void)
{
    OK(launch(plain, 1, &no_error));
    OK(launch(picker, 1, &error)); // bad_index
    OK(launch(other, 1, &no_error));
}

// So that all that follows is queued before any of it runs.
static void hold_stream(uint64_t ns)
{
    OK(cuStreamSynchronize(stream) || gpu_launch(gpu.sleep, stream, ns));
}

// The argument says what is to blame.
SCENARIO(faults)
{
    CUgraph graph, executable = NULL;
    prepare();
    if (strcmp(arguments[0], "in_graph") == 0) {
        OK(cuStreamBeginCapture_v2(stream, 0));
        step();
        OK(cuStreamEndCapture(stream, &graph) ||
           cuGraphInstantiateWithFlags(&executable, graph, 0));
    }
    for (int i = 0; i < ROUNDS; i++) {
        hold_stream(0);
        if (executable)
            OK(cuGraphLaunch(executable, stream));
        else
            step();
    }
    hold_stream(300 * MS);
    error = strstr(arguments[0], "new") ? 0 : ASSERTION;
    if (executable)
        OK(cuGraphLaunch(executable, stream));
    else
        step();
    static _Atomic int fault = ILLEGAL_ADDRESS;
    if (strcmp(arguments[0], "new_shape") == 0)
        OK(launch(plain, 9999, &fault)); // new_shape
    if (strcmp(arguments[0], "new_kernel") == 0)
        OK(launch(own, 1, &fault)); // new_kernel
    OK(launch(other, 1, &no_error));
    SHOW(cuStreamSynchronize(stream)); // reports
    SHOW(cuMemAlloc_v2(&(CUdeviceptr){0}, 1));
}

SCENARIO(forks_after_init)
{
    if (!arguments[0])
        OK(cuInit(0)); // starts
    if (fork() == 0) {
        SHOW(cuInit(0)); // child
        return;
    }
    wait(NULL);
}

// The arguments are a call, its error, and how many launches follow.
SCENARIO(meets_error)
{
    prepare();
    sim_inject_error(arguments[0], (int)number_in(arguments[1]), 1);
    SHOW(cuModuleLoadData(&(CUmodule){0}, ".entry late")); // meets_error
    for (long i = 0; i < number_in(arguments[2]); i++)
        OK(launch(plain, 1, &no_error));
}

SCENARIO(ruins_capture)
{
    prepare();
    OK(cuStreamBeginCapture_v2(stream, 0));
    step();
    SHOW(cuStreamSynchronize(stream)); // ruins
    SHOW(launch(plain, 1, &no_error));
    SHOW(cuStreamEndCapture(stream, &(CUgraph){0}));
}

static void *watch(void *milliseconds)
{
    sleep_ms(number_in(milliseconds));
    _exit(0);
}

// The arguments are the watchdog's patience, and how long each of three earlier waits lasts.
SCENARIO(meets_watchdog)
{
    prepare();
    for (int i = 0; i < 3; i++)
        OK(gpu_launch(gpu.sleep, stream, (uint64_t)number_in(arguments[1]) * MS) ||
           cuStreamSynchronize(stream));
    OK(gpu_launch(gpu.sleep, stream, HOUR_NS));
    OK(pthread_create(&(pthread_t){0}, NULL, watch, arguments[0]));
    OK(cuStreamSynchronize(stream)); // stuck
}

// Only the first device's default stream is stuck, and the second's is awaited after it.
SCENARIO(hangs_on_one_device)
{
    CUcontext second;
    prepare();
    OK(gpu_launch(gpu.sleep, NULL, HOUR_NS));
    OK(cuDevicePrimaryCtxRetain(&second, 1) || cuCtxSetCurrent(second));
    OK(gpu_launch(gpu.empty, NULL, 0) || cuStreamSynchronize(NULL));
    puts("done");
    fflush(stdout);
    OK(cuCtxSetCurrent(gpu.context) || cuStreamSynchronize(NULL));
}
