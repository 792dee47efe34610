// Copies and fills of 20 ms each, of every kind that may run before its call returns. The size
// tells them apart.
#include "scenario.h"

static void copy_unified(CUdeviceptr target, CUdeviceptr source, size_t size)
{
    OK(cuMemcpy2D_v2(&(struct copy_2d){{.type = MEMORY_UNIFIED, .device = source, .pitch = size},
                                       {.type = MEMORY_UNIFIED, .device = target, .pitch = size},
                                       size,
                                       1}));
}

#define ALONE(call) ((call), OK(cuCtxSynchronize()))

SCENARIO(transfers)
{
    gpu_start();
    CUdeviceptr device, flagged, managed, pinned, other_pinned;
    char pageable[64] = "";
    CUstream stream;
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&device, 64));
    OK(cuMemAlloc_v2(&flagged, 64));
    OK(cuPointerSetAttribute(&(unsigned){1}, POINTER_SYNC_MEMOPS, flagged));
    OK(cuMemAllocManaged(&managed, 64, 1));
    OK(cuMemHostAlloc((void **)&pinned, 64, 0));
    OK(cuMemHostAlloc((void **)&other_pinned, 64, 0));
    sim_slow_transfers(20000);

    ALONE(copy_unified(pinned, device, 1));
    ALONE(copy_unified(device, pinned, 2));
    ALONE(copy_unified(device, (uintptr_t)pageable, 3));
    ALONE(OK(cuMemcpyAsync(other_pinned, pinned, 4, stream)));
    ALONE(OK(cuMemcpyAsync(pinned, device, 5, stream)));
    ALONE(OK(cuMemsetD8_v2(pinned, 0, 6)));
    ALONE(OK(cuMemsetD8Async(pinned, 0, 7, stream)));
    ALONE(OK(cuMemsetD8_v2(device, 0, 8)));
    ALONE(OK(cuMemsetD8_v2(managed, 0, 9)));
    ALONE(OK(cuMemcpyDtoD_v2(managed, device, 10)));
    ALONE(OK(cuMemcpyDtoD_v2(flagged, device, 11)));
    ALONE(OK(cuMemcpyDtoD_v2(device, device + 32, 12)));

    CUcontext synchronizing;
    OK(cuCtxCreate_v2(&synchronizing, CONTEXT_SYNC_MEMOPS, 0));
    OK(cuMemAlloc_v2(&device, 64));
    ALONE(OK(cuMemsetD8_v2(device, 0, 13)));
    sleep_ms(50);
}
