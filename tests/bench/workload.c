// The loops that `make bench` times, with and without the preload. Each prints JSON.
#include "../programs/scenario.h"
#include "base/os/cpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

enum {
    BATCH = 1000,
    MAX_THREADS = 64,
    MAX_BATCHES = 1 << 17
};

// A batch of calls, through cutrace's stub if it is loaded, or straight to the driver.
typedef void batch_function(void *entry);

static struct gpu gpu;
static batch_function *run_batch;
static void *usual_entry, *direct_entry;
static long batches_per_thread;
static uint64_t batch_period_ns;
static double costs[MAX_BATCHES];
static _Atomic size_t cost_count;

static uint64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void launches(void *entry)
{
    __typeof__(cuLaunchKernel) *launch = entry;
    for (unsigned i = 0; i < BATCH; i++)
        launch(gpu.empty, 64 << i % 4, 1, 1, 128, 1, 1, 0, NULL, NULL, NULL);
}

static void getters(void *entry)
{
    __typeof__(cuCtxGetCurrent) *get = entry;
    CUcontext context;
    for (int i = 0; i < BATCH; i++)
        get(&context);
}

static void cycle_reads(void *entry)
{
    for (int i = 0; entry && i < BATCH; i++)
        __asm__ volatile("" : : "r"(cycles_now()));
}

static void system_clock_reads(void *entry)
{
    for (int i = 0; entry && i < BATCH; i++)
        now_ns(CLOCK_BOOTTIME);
}

// The thread's own processor time, so that waiting for a core does not count.
static double time_batch(void *entry)
{
    uint64_t start = now_ns(CLOCK_THREAD_CPUTIME_ID);
    run_batch(entry);
    return (double)(now_ns(CLOCK_THREAD_CPUTIME_ID) - start) / BATCH;
}

// The machine's speed moves by more than the cost being measured. So each batch is paired with
// one that skips cutrace, and they take turns to go first.
static void *work(void *phase)
{
    OK(cuCtxSetCurrent(gpu.context));
    uint64_t due = now_ns(CLOCK_MONOTONIC) + *(uint64_t *)phase;
    for (long batch = 0; batch < batches_per_thread; batch++, due += batch_period_ns) {
        struct timespec until = {(time_t)(due / NS_PER_SECOND), (long)(due % NS_PER_SECOND)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        double first = time_batch(batch % 2 ? usual_entry : direct_entry);
        double second = time_batch(batch % 2 ? direct_entry : usual_entry);
        costs[cost_count++] = batch % 2 ? first - second : second - first;
    }
    return NULL;
}

static void choose_operation(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *(*glibc_dlsym)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
    if (name[0] == 'c' && name[1] == 'u') {
        run_batch = strcmp(name, "cuLaunchKernel") == 0 ? launches : getters;
        usual_entry = dlsym(driver, name);
        direct_entry = glibc_dlsym(driver, name);
        EXPECT((usual_entry != direct_entry) == (getenv("LD_PRELOAD") != NULL));
    } else {
        run_batch = strcmp(name, "cycle counter") == 0 ? cycle_reads : system_clock_reads;
        usual_entry = driver;
    }
}

static long peak_kib(void)
{
    char status[4096] = "";
    FILE *file = fopen("/proc/self/status", "r");
    EXPECT(file && fread(status, 1, sizeof status - 1, file) > 0);
    fclose(file);
    return number_in(strstr(status, "VmHWM:") + strlen("VmHWM:"));
}

// Takes the operation, the threads, the calls in all, and the calls a second (0 for no limit).
SCENARIO(measure)
{
    choose_operation(arguments[0]);
    long threads = number_in(arguments[1]), calls = number_in(arguments[2]);
    uint64_t rate = (uint64_t)number_in(arguments[3]);
    EXPECT(threads <= MAX_THREADS && calls / BATCH <= MAX_BATCHES);
    batches_per_thread = calls / BATCH / threads;
    batch_period_ns = rate ? NS_PER_SECOND * BATCH * (uint64_t)threads / rate : 0;
    sim_stop_counting();
    gpu = gpu_start();

    pthread_t workers[MAX_THREADS];
    uint64_t phases[MAX_THREADS];
    uint64_t start = now_ns(CLOCK_MONOTONIC);
    for (long i = 0; i < threads; i++) {
        phases[i] = batch_period_ns * (uint64_t)i / (uint64_t)threads;
        OK(pthread_create(&workers[i], NULL, work, &phases[i]));
    }
    for (long i = 0; i < threads; i++)
        OK(pthread_join(workers[i], NULL));
    double seconds = (double)(now_ns(CLOCK_MONOTONIC) - start) / 1e9;

    double total = 0;
    for (size_t i = 0; i < cost_count; i++)
        total += costs[i];
    printf("{\"extra_ns\": %f, \"calls\": %zu, \"seconds\": %f, "
           "\"peak_kib\": %ld, \"cpu_seconds\": %f}\n",
           total / (double)cost_count, cost_count * BATCH, seconds, peak_kib(),
           (double)now_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
}
