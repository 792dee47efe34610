// Launches that are repeated, since only a kernel that is already known takes the short cut.
#include "scenario.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    REPEATS = 70,
    PRIORITY = 8
};

static struct gpu gpu;

static void launch_configured(char *config_at, char *attributes_at, unsigned listed, unsigned told)
{
    struct launch_config *config = (struct launch_config *)config_at;
    struct launch_attribute *attributes = (struct launch_attribute *)attributes_at;
    for (unsigned i = 0; i < listed; i++)
        attributes[i] = (struct launch_attribute){PRIORITY, {100 + i}};
    *config = (struct launch_config){{6, 5, 4}, {3, 2, 1}, 7, NULL, attributes, told};
    OK(cuLaunchKernelEx(config, gpu.empty, NULL, NULL));
}

static void launch_each_form(char *pages, CUstream stream)
{
    char *second = pages + PAGE, *forbidden = second + PAGE;
    OK(cuLaunchKernel(gpu.empty, 9, 8, 7, 6, 5, 4, 3, stream, NULL, NULL));
    OK(cuLaunchKernel_ptsz(gpu.empty, 1, 2, 3, 4, 5, 6, 7, NULL, NULL, NULL));
    EXPECT(cuLaunchKernel(gpu.empty, 0, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) == INVALID_VALUE);
    for (unsigned count = 0; count <= 9; count++)
        launch_configured(pages, second, count, count);
    launch_configured(second - 16, pages, 1, 1);
    launch_configured(pages, second - 80, 2, 2);
    launch_configured(pages, forbidden - sizeof(struct launch_attribute), 1, 2);
    launch_configured(pages, NULL, 0, 3);
    EXPECT(cuLaunchKernelEx((void *)forbidden, NULL, NULL, NULL) == INVALID_HANDLE);
}

SCENARIO(launch_forms)
{
    gpu = gpu_start();
    char *pages =
        mmap(NULL, 3UL * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(mprotect(pages + 2L * PAGE, PAGE, PROT_NONE));
    CUstream stream;
    CUgraph graph;
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    for (int i = 0; i < 2 * REPEATS; i++) {
        if (i == REPEATS)
            OK(cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED));
        launch_each_form(pages, stream);
    }
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuCtxSynchronize());
}

// Prints how often cutrace asked about a stream, while each number of captures was open.
SCENARIO(captures_overlap)
{
    gpu = gpu_start();
    CUstream streams[2];
    CUgraph graph;
    for (int i = 0; i < 2; i++)
        OK(cuStreamCreate(&streams[i], STREAM_NON_BLOCKING) ||
           cuStreamBeginCapture_v2(streams[i], CAPTURE_RELAXED));
    for (int ended = 0; ended <= 2; ended++) {
        unsigned long asked = sim_calls("cuStreamIsCapturing");
        for (int i = 0; i < REPEATS; i++)
            OK(gpu_launch(gpu.empty, streams[1], 0));
        printf("%lu\n", sim_calls("cuStreamIsCapturing") - asked);
        EXPECT(ended == 2 || cuStreamEndCapture(streams[ended], &graph) == 0);
        EXPECT(cuStreamEndCapture(streams[0], &graph) != 0);
    }
}

static pid_t child = -1;

static void block(void)
{
    sleep_ms(3600000);
}

static void be_slow(void)
{
    sleep_ms(50);
}

// So many that the outer launch ends in another block than it began in.
static void launch_many(void)
{
    for (int i = 0; i < REPEATS; i++)
        OK(cuLaunchKernel_ptsz(gpu.empty, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void start_and_launch(void)
{
    OK(cuProfilerStart());
    launch_many();
}

static void fork_plainly(void)
{
    child = fork();
}

static void fork_without_handlers(void)
{
    child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

// Takes what is to happen inside the last of some launches.
SCENARIO(launch_is_interrupted)
{
    static const struct {
        const char *name;
        void (*function)(void);
    } events[] = {{"slow", be_slow},
                  {"nested", launch_many},
                  {"start", start_and_launch},
                  {"fork", fork_plainly},
                  {"raw", fork_without_handlers}};
    gpu = gpu_start();
    for (int i = 0; i < 3; i++)
        OK(gpu_launch(gpu.empty, NULL, 0));
    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        if (strcmp(events[i].name, arguments[0]) == 0)
            sim_inside_next_call("cuLaunchKernel", events[i].function);
    int status = cuLaunchKernel(gpu.empty, 77, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    if (child == 0) {
        gpu_launch(gpu.empty, NULL, 0);
        _exit(0);
    }
    OK(status);
    EXPECT(child < 0 || (waitpid(child, &status, 0) == child && status == 0));
}

static void *launch_and_block(void *unused)
{
    OK(cuCtxSetCurrent(gpu.context));
    sim_inside_next_call("cuLaunchKernel", block);
    OK(cuLaunchKernel(gpu.empty, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    return unused;
}

// While recording is off, the launch's coarse time lies before the start of its thread.
SCENARIO(new_thread_blocks)
{
    pthread_t thread;
    gpu = gpu_start();
    OK(gpu_launch(gpu.empty, NULL, 0));
    sleep_ms(300);
    OK(pthread_create(&thread, NULL, launch_and_block, NULL) || pthread_join(thread, NULL));
}
