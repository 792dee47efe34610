// Whole jobs for the model: with phases, with many names, and made up from a seed.
#include "scenario.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#define MS UINT64_C(1000000)

static struct gpu gpu;

static CUfunction load(const char *name)
{
    char text[100];
    CUmodule module;
    CUfunction function;
    snprintf(text, sizeof text, ".entry %s", name);
    OK(cuModuleLoadData(&module, text) || cuModuleGetFunction(&function, module, name));
    return function;
}

static void launch(CUfunction kernel, unsigned blocks, CUstream stream, uint64_t ns)
{
    OK(cuLaunchKernel(kernel, blocks, 1, 1, 32, 1, 1, 0, stream, (void *[]){&ns}, NULL));
}

// Takes "ranges" or "launches". Thirty steps of 20 ms are queued at once, and the twelfth takes 70.
SCENARIO(host_runs_ahead)
{
    gpu = gpu_start();
    bool has_ranges = arguments[0][0] == 'r';
    for (int step = 1; step <= 30; step++) {
        if (has_ranges)
            nvtx_push("step");
        for (unsigned i = 1; i <= 3; i++)
            launch(gpu.empty, i, NULL, 0);
        launch(gpu.sleep, 64, NULL, (step == 12 ? 70 : 20) * MS);
        if (has_ranges)
            nvtx_pop();
    }
    OK(cuCtxSynchronize());
    sleep_ms(20);
}

static void tune(void)
{
    for (unsigned attempt = 1; attempt <= 40; attempt++) {
        sleep_ms(5);
        CUfunction candidate = load("candidate");
        for (unsigned i = 0; i < 30; i++)
            launch(i % 3 ? gpu.empty : candidate, i % 3 ? 1 + i % 3 : attempt, NULL, 0);
        OK(cuCtxSynchronize());
    }
}

static void forward(void)
{
    for (unsigned layer = 1; layer <= 4; layer++)
        launch(gpu.empty, 100 + layer, NULL, 0);
    launch(gpu.sleep, 64, NULL, 10 * MS);
}

// Tuning launches more than the 40 steps do. Each of those keeps 30 ms of work queued, and
// evaluation follows the 15th and the 30th.
SCENARIO(has_phases)
{
    CUevent events[2];
    gpu = gpu_start();
    OK(cuEventCreate(&events[0], 0) || cuEventCreate(&events[1], 0));
    tune();
    for (int step = 1; step <= 40; step++) {
        OK(cuEventSynchronize(events[step % 2]));
        forward();
        for (unsigned layer = 1; layer <= 6; layer++)
            launch(gpu.empty, 200 + layer, NULL, 0);
        launch(gpu.sleep, 65, NULL, 20 * MS);
        OK(cuEventRecord(events[step % 2], NULL));
        for (int batch = 0; step % 15 == 0 && batch < 12; batch++) {
            forward();
            OK(cuCtxSynchronize());
            sleep_ms(10);
        }
    }
    OK(cuCtxSynchronize());
    sleep_ms(20);
}

// Twenty shapes of a 5 ms kernel are timed among the first operations. Then so many launches go by
// that timing is sampled, and the shapes come again inside a range.
SCENARIO(rare_kernels_return)
{
    gpu = gpu_start();
    for (int round = 0; round < 3; round++) {
        for (long i = 0; round == 2 && i < number_in(arguments[0]); i++)
            launch(gpu.empty, 1 + (unsigned)(i * i % 97), NULL, 0);
        OK(cuCtxSynchronize());
        sleep_ms(20);
        nvtx_push(round == 2 ? "late" : "early");
        for (unsigned shape = 0; shape < 20; shape++)
            launch(gpu.sleep, 64 + shape, NULL, 5 * MS);
        for (unsigned shape = 0; round == 2 && arguments[1] && shape < 2000; shape++)
            launch(gpu.empty, 1000 + shape, NULL, 0);
        OK(cuCtxSynchronize());
        nvtx_pop();
    }
    sleep_ms(20);
}

// Takes "ranges" or "streams", and how many different ones.
SCENARIO(distinct)
{
    gpu = gpu_start();
    for (long i = 0; i < number_in(arguments[1]); i++) {
        char name[64];
        CUstream stream = NULL;
        snprintf(name, sizeof name, "aten::add, seq = %ld", i);
        if (arguments[0][0] == 'r')
            nvtx_push(name);
        OK(arguments[0][0] == 's' && cuStreamCreate(&stream, STREAM_NON_BLOCKING));
        launch(gpu.empty, 1, stream, 0);
        OK(stream && (cuStreamSynchronize(stream) || cuStreamDestroy_v2(stream)));
        if (arguments[0][0] == 'r')
            nvtx_pop();
    }
    OK(cuCtxSynchronize());
    sleep_ms(20);
}

enum {
    MOST_THREADS = 3,
    HELD = 6
};

static pthread_barrier_t barrier;
static long stages;
static bool skips_a_stage;

struct actor {
    unsigned short luck[3];
    CUfunction kernels[3];
    CUstream streams[3];
    CUevent event;
    CUdeviceptr held[HELD], scratch;
    char host[1 << 17];
};

static unsigned draw(struct actor *actor, unsigned limit)
{
    return (unsigned)nrand48(actor->luck) % limit;
}

static void act(struct actor *actor)
{
    char *host = actor->host;
    CUstream stream = actor->streams[draw(actor, 3)];
    CUdeviceptr *held = &actor->held[draw(actor, HELD)];
    unsigned action = draw(actor, 100), shape = 1 + draw(actor, 4);
    if (action < 60)
        launch(actor->kernels[draw(actor, 20) ? draw(actor, 2) : 2], shape, stream,
               20000 * (uint64_t)shape);
    else if (action < 68)
        OK(cuMemcpyHtoDAsync_v2(actor->scratch, host, 4U << 3 * shape, stream));
    else if (action < 72)
        OK(cuMemcpyDtoH_v2(host, actor->scratch, 4U << shape));
    else if (action < 78)
        OK(cuMemsetD8Async(actor->scratch, 0, 4U << shape, stream));
    else if (action < 84)
        OK(cuEventRecord(actor->event, stream) ||
           cuStreamWaitEvent(actor->streams[1], actor->event, 0));
    else if (action < 88)
        OK(action % 2 ? cuStreamSynchronize(stream) : cuEventSynchronize(actor->event));
    else if (action < 90)
        EXPECT(cuMemsetD8Async(8, 0, 4, stream) != 0);
    else
        OK((*held && action < 98 && cuMemFree_v2(*held)) || cuMemAlloc_v2(held, 1000U << shape));
}

static void *play(void *context)
{
    struct actor *actor = context;
    CUcontext own;
    OK(cuDevicePrimaryCtxRetain(&own, (int)draw(actor, 2)) || cuCtxSetCurrent(own));
    OK(cuStreamCreate(&actor->streams[1], 0) ||
       cuStreamCreate(&actor->streams[2], STREAM_NON_BLOCKING));
    OK(cuEventCreate(&actor->event, 0) || cuMemAlloc_v2(&actor->scratch, 1 << 17));
    static const char *const names[] = {"empty", "ncclDevKernel_AllReduce", "sleep"};
    for (size_t i = 0; i < 3; i++)
        actor->kernels[i] = load(names[i]);
    for (long stage = 0; stage < stages; stage++) {
        nvtx_push("stage");
        for (unsigned left = draw(actor, 4) ? draw(actor, 300) : 3000 + draw(actor, 6000); left > 0;
             left--)
            act(actor);
        OK(cuCtxSynchronize());
        nvtx_pop();
        bool leads = pthread_barrier_wait(&barrier) != 0;
        if (leads && skips_a_stage && stage < 2)
            OK(stage ? cuProfilerStart() : cuProfilerStop());
        sleep_ms(10);
    }
    return NULL;
}

// The file may end a whole flush period before the kill, and must still show a long wait.
static void *end_soon(void *unused)
{
    sleep_ms(900);
    raise(SIGKILL);
    return unused;
}

// Takes a seed. With "hangs", the process is killed while it waits for a kernel. With "skips", the
// profiler is on for all but the second stage.
SCENARIO(generated)
{
    gpu = gpu_start();
    unsigned short seed = (unsigned short)number_in(arguments[0]);
    static struct actor actors[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    size_t count = 1 + seed % MOST_THREADS;
    stages = 4 + seed % 4;
    skips_a_stage = arguments[1] && strcmp(arguments[1], "skips") == 0;
    OK(skips_a_stage && cuProfilerStart());
    OK(pthread_barrier_init(&barrier, NULL, (unsigned)count));
    for (size_t i = 0; i < count; i++) {
        memcpy(actors[i].luck, (unsigned short[]){7, seed, (unsigned short)(977 * i + seed)},
               sizeof actors[i].luck);
        OK(pthread_create(&threads[i], NULL, play, &actors[i]));
    }
    for (size_t i = 0; i < count; i++)
        OK(pthread_join(threads[i], NULL));
    if (arguments[1] && !skips_a_stage) {
        launch(gpu.sleep, 1, NULL, 60000 * MS);
        OK(pthread_create(&threads[0], NULL, end_soon, NULL) || cuCtxSynchronize());
    }
}

static pthread_barrier_t turn;

static void *launch_at_each_turn(void *given)
{
    const struct gpu *shared = given;
    CUstream own;
    OK(cuCtxSetCurrent(shared->context) || cuStreamCreate(&own, STREAM_NON_BLOCKING));
    for (int i = 0; i < 8; i++) {
        pthread_barrier_wait(&turn);
        OK(gpu_launch(shared->sleep, own, 1000));
        pthread_barrier_wait(&turn);
    }
    return NULL;
}

// Two threads loop over one kernel each, and happen to keep in time.
SCENARIO(two_loops)
{
    struct gpu shared = gpu_start();
    pthread_t other;
    OK(pthread_barrier_init(&turn, NULL, 2) ||
       pthread_create(&other, NULL, launch_at_each_turn, &shared));
    for (int i = 0; i < 8; i++) {
        for (int launch = 0; launch < 200; launch++)
            OK(gpu_launch(shared.empty, NULL, 0));
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    OK(pthread_join(other, NULL) || cuCtxSynchronize());
}

static void *launch_beside_a_step(void *unused)
{
    CUstream own;
    OK(cuCtxSetCurrent(gpu.context) || cuStreamCreate(&own, STREAM_NON_BLOCKING));
    for (int i = 0; i < 3; i++)
        launch(gpu.empty, 9, own, 0);
    return unused;
}

// Thirty steps of four launches. Another thread adds three to the step whose number is given.
SCENARIO(one_step_has_company)
{
    pthread_t other;
    gpu = gpu_start();
    for (long step = 1; step <= 30; step++) {
        for (unsigned i = 1; i <= 3; i++)
            launch(gpu.empty, i, NULL, 0);
        launch(gpu.sleep, 64, NULL, 20 * MS);
        if (step == number_in(arguments[0]))
            OK(pthread_create(&other, NULL, launch_beside_a_step, NULL) ||
               pthread_join(other, NULL));
    }
    OK(cuCtxSynchronize());
    sleep_ms(20);
}
