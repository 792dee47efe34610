// What an allocation and a free cost under a stack of different functions. It is part of the
// benchmark program, and also a library for Python to call.
#include "../programs/scenario.h"

#include <dlfcn.h>
#include <sys/resource.h>

enum {
    BATCH = 500,
    BATCHES = 200,
    MILLION = 1000000
};

struct route {
    __typeof__(cuMemAlloc_v2) *allocate;
    __typeof__(cuMemFree_v2) *release;
    double allocating_ns, releasing_ns;
};

static __attribute__((noinline)) void level_0(struct route *route)
{
    CUdeviceptr pointers[BATCH];
    double start = own_time_ns();
    for (size_t i = 0; i < BATCH; i++)
        OK(route->allocate(&pointers[i], 8));
    double middle = own_time_ns();
    for (size_t i = BATCH; i-- > 0;)
        OK(route->release(pointers[i]));
    route->releasing_ns += (own_time_ns() - middle) / (BATCH * BATCHES);
    route->allocating_ns += (middle - start) / (BATCH * BATCHES);
}

#define LEVEL(name, inner)                                                                         \
    static __attribute__((noinline)) void name(struct route *route)                                \
    {                                                                                              \
        inner(route);                                                                              \
        __asm__ volatile("");                                                                      \
    }
#define FOUR_LEVELS(name, inner)                                                                   \
    LEVEL(name##a, inner) LEVEL(name##b, name##a) LEVEL(name##c, name##b) LEVEL(name, name##c)
FOUR_LEVELS(level_4, level_0)
FOUR_LEVELS(level_8, level_4)
FOUR_LEVELS(level_12, level_8)
FOUR_LEVELS(level_16, level_12)
FOUR_LEVELS(level_20, level_16)
FOUR_LEVELS(level_24, level_20)
FOUR_LEVELS(level_28, level_24)

void measure_allocations(void);
void measure_allocations(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *(*glibc_dlsym)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
    struct route routes[2] = {
        {cuMemAlloc_v2, .release = cuMemFree_v2},
        {glibc_dlsym(driver, "cuMemAlloc_v2"), .release = glibc_dlsym(driver, "cuMemFree_v2")}};
    sim_stop_counting();
    gpu_start();
    level_28(&(struct route){cuMemAlloc_v2, .release = cuMemFree_v2});
    for (size_t batch = 0; batch < 2 * BATCHES; batch++) {
        level_28(&routes[batch % 2]);
        sleep_ms(1);
    }
    printf("{\"allocation_ns\": %f, \"free_ns\": %f}\n",
           routes[0].allocating_ns - routes[1].allocating_ns,
           routes[0].releasing_ns - routes[1].releasing_ns);
}

SCENARIO(allocations)
{
    measure_allocations();
}

SCENARIO(holds_a_million)
{
    gpu_start();
    for (long i = 0; i < MILLION; i++)
        OK(cuMemAlloc_v2(&(CUdeviceptr){0}, 8));
    struct rusage usage;
    OK(getrusage(RUSAGE_SELF, &usage));
    printf("{\"peak_kib\": %ld}\n", usage.ru_maxrss);
}
