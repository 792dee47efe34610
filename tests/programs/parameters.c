// Launches for CUTRACE_ARGS=kernel.
#include "scenario.h"

static CUfunction load(const char *text)
{
    CUmodule module;
    CUfunction kernel;
    gpu_start();
    OK(cuModuleLoadData(&module, text) || cuModuleGetFunction(&kernel, module, "k"));
    return kernel;
}

// Takes a seed. Ranges of any size and alignment come and go, and it prints the one that holds
// each launch's pointer.
SCENARIO(points_into_allocations)
{
    enum {
        RANGES = 32,
        ROOM = 1000
    };
    static char arena[RANGES][ROOM];
    struct {
        char *start;
        long size;
    } ranges[RANGES] = {0};
    CUfunction kernel = load(".entry k(.param .u64 p)");
    srandom((unsigned)number_in(arguments[0]));
    for (int round = 0; round < 3000; round++) {
        long i = random() % RANGES;
        if (ranges[i].size) {
            OK(cuMemHostUnregister(ranges[i].start));
            ranges[i].size = 0;
        } else {
            ranges[i].start = arena[i] + 2 + random() % (ROOM / 3);
            ranges[i].size = 1 + random() % (1L << random() % 10);
            OK(cuMemHostRegister_v2(ranges[i].start, (size_t)ranges[i].size, 0));
        }
        long offset = random() % (ranges[i].size + 4) - 2;
        OK(gpu_launch(kernel, NULL, (uintptr_t)(ranges[i].start + offset)));
        bool is_inside = offset >= 0 && offset < ranges[i].size;
        printf("%p %ld\n", is_inside ? ranges[i].start : NULL, is_inside ? ranges[i].size : 0);
    }
}

SCENARIO(huge_parameters)
{
#define PARAM ".param .b8 p[600], "
    static char value[600];
    CUfunction kernel = load(".entry k(" PARAM PARAM PARAM PARAM PARAM PARAM ".param .u32 n)");
    void *values[] = {value, value, value, value, value, value, value};
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, values, NULL));
}

SCENARIO(packed_parameters)
{
    CUfunction kernel = load(".entry k(.param .u64 a, .param .u64 b, .param .u64 c)");
    uint64_t values[3] = {0};
    size_t size = sizeof values;
    void *pointers[] = {&values[0], &values[1], &values[2]};
    void *extra[] = {(void *)1, values, (void *)2, &size, NULL};
    OK(cuMemAlloc_v2(&values[1], 4096));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, pointers, NULL));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
}
