// Reports tensors as PyTorch's allocator does, with nothing else in between.
#include "../libraries/c10.h"
#include "scenario.h"

#include <sys/resource.h>
#include <time.h>

enum {
    WEIGHTS = 1000,
    IN_A_STEP = 500,
    FIRST_GPU = 1
};

static void report(size_t number, int sign)
{
    static size_t allocated;
    int64_t size = sign * (INT64_C(512) << number % 13);
    void *address = (void *)((number + 1) << 22); // NOLINT(performance-no-int-to-ptr)
    c10_report(address, size, allocated += (size_t)size, (size_t)1 << 40, FIRST_GPU);
}

// Prints the time for a tensor and its free, and the peak memory.
SCENARIO(makes_tensors)
{
    size_t count = strtoul(arguments[0], NULL, 10);
    gpu_start();
    for (size_t i = 0; i < WEIGHTS; i++)
        report(i, 1);
    double start_ns = own_time_ns();
    for (size_t i = 0; i < 2 * count; i++)
        report(WEIGHTS + i % IN_A_STEP, i / IN_A_STEP % 2 ? -1 : 1);
    double ns = own_time_ns() - start_ns;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"each_ns\": %f, \"peak_kib\": %ld}\n", ns / (double)count, usage.ru_maxrss);
}
