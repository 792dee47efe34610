// Calls whose records the tests predict.
#include "scenario.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

enum {
    PAGE = 4096
};

SCENARIO(work)
{
    struct gpu gpu = gpu_start();
    CUstream stream;
    CUdeviceptr values;
    int host[64] = {0};
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&values, sizeof host));
    OK(cuMemcpyHtoD_v2(values, host, sizeof host));
    for (int i = 0; i < 3; i++)
        OK(cuLaunchKernel(gpu.add_one, 2, 1, 1, 8, 2, 2, 48, stream, (void *[]){&values}, NULL));
    OK(gpu_launch(gpu.sleep, stream, 30000000));
    OK(cuMemcpyDtoHAsync_v2(host, values, sizeof host / 2, stream));
    OK(cuStreamSynchronize(stream));
    SHOW(host[0]);
    OK(cuMemFree_v2(values));
    SHOW(cuMemFree_v2(values));
}

SCENARIO(decoding)
{
    struct gpu gpu = gpu_start();
    CUdeviceptr device;
    void *pinned;
    int value;
    char name[64];
    CUevent event;
    float elapsed;
    OK(cuMemAlloc_v2(&device, 1024));
    OK(cuMemHostAlloc(&pinned, 1024, 3));
    printf("0x%lx %p\n", (unsigned long)device, pinned);
    OK(cuDeviceGetAttribute(&value, 16, 1));
    OK(cuDeviceGetAttribute(&value, 9999, 0));
    OK(cuDeviceGetName(name, sizeof name, 1));
    OK(cuMemsetD8Async(device, 200, 16, NULL));
    EXPECT(cuEventCreate(&event, 0x42) == INVALID_VALUE);
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, NULL));
    OK(cuEventSynchronize(event));
    OK(cuEventElapsedTime(&elapsed, event, event));
    OK(cuMemcpy2D_v2(
        &(struct copy_2d){.source = {.type = MEMORY_HOST, .host = pinned, .pitch = 64},
                          .target = {.type = MEMORY_DEVICE, .device = device, .pitch = 128},
                          .width = 32,
                          .height = 4}));
    struct launch_attribute attributes[] = {{4, {2, 1, 1}}, {8, {(unsigned)-3}}};
    OK(cuLaunchKernelEx(&(struct launch_config){{6, 5, 4}, {3, 2, 1}, 7, NULL, attributes, 2},
                        gpu.empty, NULL, NULL));
    sim_inject_error("cuCtxSynchronize", 4242, 1);
    EXPECT(cuCtxSynchronize() == 4242);
}

SCENARIO(not_ready)
{
    struct gpu gpu = gpu_start();
    OK(gpu_launch(gpu.sleep, NULL, 60000000000));
    SHOW(cuStreamQuery(NULL));
}

// The driver refuses each of these before it looks at the pointer.
SCENARIO(bad_pointers)
{
    char *pages =
        mmap(NULL, 2 * (size_t)PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    void *forbidden = pages + PAGE;
    OK(mprotect(forbidden, PAGE, PROT_NONE));
    memset(pages, 'x', PAGE);
    CUfunction function;
    SHOW(cuMemAlloc_v2(forbidden, 8));
    SHOW(cuMemAlloc_v2(NULL, 8));
    SHOW(cuMemcpy2D_v2(forbidden));
    SHOW(cuMemcpy2D_v2((void *)(pages + PAGE - 8)));
    SHOW(cuMemcpy2D_v2((void *)pages));
    SHOW(cuModuleGetFunction(&function, NULL, forbidden));
    SHOW(cuModuleGetFunction(&function, NULL, pages + PAGE - 5));
    SHOW(cuModuleGetFunction(&function, NULL, pages));
    SHOW(cuLaunchKernelEx(forbidden, forbidden, NULL, NULL));
    SHOW(cuLaunchKernelEx(
        &(struct launch_config){.attributes = forbidden, .attribute_count = UINT_MAX}, forbidden,
        NULL, NULL));
    SHOW(sim_calls("cuFuncGetName") + sim_calls("cuKernelGetName"));

    // Success does not vouch for more than the driver needed.
    gpu_start();
    SHOW(cuDeviceGetName(pages + PAGE - 16, 256, 0));
}

static CUmodule load_kernel(const char *name)
{
    char *image;
    CUmodule module;
    EXPECT(asprintf(&image, ".entry %s", name) > 0);
    OK(cuModuleLoadData(&module, image));
    free(image);
    return module;
}

static void launch_by_name(const char *name)
{
    CUmodule module = load_kernel(name);
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, name));
    OK(gpu_launch(function, NULL, 0));
    OK(cuModuleUnload(module));
}

SCENARIO(launch_named)
{
    gpu_start();
    for (; *arguments; arguments++)
        launch_by_name(*arguments);
}

SCENARIO(many_kernels)
{
    gpu_start();
    for (long i = 0; i < number_in(arguments[0]); i++) {
        char name[32];
        snprintf(name, sizeof name, "kernel_%ld", i);
        launch_by_name(name);
    }
}

// Every module here gets the handles of the one before it.
SCENARIO(kernel_handles)
{
    gpu_start();
    CUfunction first, function, kernel;
    CUmodule module = load_kernel("from_library");
    OK(cuLibraryGetKernel(&kernel, module, "from_library"));
    OK(cuKernelGetFunction(&first, kernel));
    OK(gpu_launch(kernel, NULL, 0));
    OK(gpu_launch(first, NULL, 0));
    SHOW(cuLaunchKernel(first, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL));
    OK(cuModuleUnload(module));

    module = load_kernel("enumerated");
    OK(cuModuleEnumerateFunctions(&function, 1, module));
    OK(cuLibraryEnumerateKernels(&kernel, 1, module));
    EXPECT(function == first);
    OK(gpu_launch(function, NULL, 0));
    OK(gpu_launch(kernel, NULL, 0));
    OK(cuModuleUnload(module));

    sim_inject_error("cuFuncGetName", NOT_SUPPORTED, INT_MAX);
    sim_inject_error("cuKernelGetName", NOT_SUPPORTED, INT_MAX);
    launch_by_name("on_an_old_driver");

    for (int i = 0; i < 2; i++) {
        const char *name = i ? "second_alias" : "first_alias";
        module = load_kernel(name);
        OK(cuLibraryGetKernel(&kernel, module, name));
        for (int repeat = 0; repeat < 2; repeat++)
            OK(cuKernelGetFunction(&function, kernel) || gpu_launch(function, NULL, 0));
        OK(cuModuleUnload(module));
    }
}
