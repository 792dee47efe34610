#include "scenario.h"

struct gpu gpu_start(void)
{
    struct gpu gpu;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&gpu.context, 0));
    OK(cuCtxSetCurrent(gpu.context));
    OK(cuModuleLoadData(&gpu.module, ".entry empty .entry add_one .entry sleep .entry trap"));
    OK(cuModuleGetFunction(&gpu.empty, gpu.module, "empty"));
    OK(cuModuleGetFunction(&gpu.add_one, gpu.module, "add_one"));
    OK(cuModuleGetFunction(&gpu.sleep, gpu.module, "sleep"));
    OK(cuModuleGetFunction(&gpu.trap, gpu.module, "trap"));
    return gpu;
}

int gpu_launch(CUfunction kernel, CUstream stream, uint64_t argument)
{
    return cuLaunchKernel(kernel, 1, 1, 1, 4, 1, 1, 0, stream, (void *[]){&argument}, NULL);
}
