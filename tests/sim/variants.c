// Other forms of calls that are defined elsewhere, and questions that have a fixed answer.
#include "sim.h"

#include <string.h>

#define OWN(stream) ((stream) ?: (CUstream)as_pointer(2))
#define VARIANT(symbol, parameters, ...)                                                           \
    int symbol parameters;                                                                         \
    int symbol parameters                                                                          \
    {                                                                                              \
        ENTER(symbol, NEEDS_INIT);                                                                 \
        return __VA_ARGS__;                                                                        \
    }
#define BLOCKING(call, stream) (call) ?: cuStreamSynchronize(stream)
#define ANSWER(place, value) (*(place) = (value), SUCCESS)

// clang-format off
VARIANT(cuMemcpyHtoDAsync_v2_ptsz, (CUdeviceptr to, void *from, size_t size, CUstream stream),
        cuMemcpyHtoDAsync_v2(to, from, size, OWN(stream)))
VARIANT(cuMemcpyDtoHAsync_v2_ptsz, (void *to, CUdeviceptr from, size_t size, CUstream stream),
        cuMemcpyDtoHAsync_v2(to, from, size, OWN(stream)))
VARIANT(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, void *from, size_t size, CUstream stream),
        cuMemcpyHtoDAsync_v2(to, from, size, stream))
VARIANT(cuMemcpyDtoDAsync_v2_ptsz, (CUdeviceptr to, void *from, size_t size, CUstream stream),
        cuMemcpyHtoDAsync_v2(to, from, size, OWN(stream)))
VARIANT(cuMemsetD8Async_ptsz, (CUdeviceptr to, unsigned char value, size_t size, CUstream stream),
        cuMemsetD8Async(to, value, size, OWN(stream)))
VARIANT(cuMemcpyHtoD_v2_ptds, (CUdeviceptr to, void *from, size_t size),
        BLOCKING(cuMemcpyHtoDAsync_v2(to, from, size, OWN(NULL)), OWN(NULL)))
VARIANT(cuMemcpyDtoH_v2_ptds, (void *to, CUdeviceptr from, size_t size),
        BLOCKING(cuMemcpyDtoHAsync_v2(to, from, size, OWN(NULL)), OWN(NULL)))
VARIANT(cuMemcpyDtoD_v2_ptds, (CUdeviceptr to, void *from, size_t size),
        cuMemcpyHtoDAsync_v2(to, from, size, OWN(NULL)))
VARIANT(cuMemsetD8_v2_ptds, (CUdeviceptr to, unsigned char value, size_t size),
        cuMemsetD8Async(to, value, size, OWN(NULL)))
VARIANT(cuStreamSynchronize_ptsz, (CUstream stream), cuStreamSynchronize(OWN(stream)))
VARIANT(cuEventRecord_ptsz, (CUevent event, CUstream stream), cuEventRecord(event, OWN(stream)))
VARIANT(cuStreamWaitEvent_ptsz, (CUstream stream, CUevent event, unsigned flags),
        cuStreamWaitEvent(OWN(stream), event, flags))
VARIANT(cuStreamAddCallback_ptsz, (CUstream stream, stream_callback *call, void *data, unsigned flags),
        cuStreamAddCallback(OWN(stream), call, data, flags))

#define COOPERATIVE(symbol, on)                                                                    \
    VARIANT(symbol, (CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned block_x,      \
                     unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,         \
                     void **arguments),                                                            \
            cuLaunchKernel(kernel, x, y, z, block_x, block_y, block_z, shared, on, arguments, NULL))
COOPERATIVE(cuLaunchCooperativeKernel, stream)
COOPERATIVE(cuLaunchCooperativeKernel_ptsz, OWN(stream))

VARIANT(cuEventElapsedTime_v2, (float *ms, CUevent from, CUevent to), cuEventElapsedTime(ms, from, to))
VARIANT(cuCtxSynchronize_v2, (void), cuCtxSynchronize())
VARIANT(cuMemAllocHost_v2, (void **pointer, size_t size), cuMemHostAlloc(pointer, size, 0))
VARIANT(cuDevicePrimaryCtxRelease, (int device), cuDevicePrimaryCtxRelease_v2(device))
VARIANT(cuOccupancyMaxPotentialBlockSizeWithFlags,
        (int *grid, int *block, CUfunction kernel, shared_memory_function *shared_for, size_t shared, int limit),
        cuOccupancyMaxPotentialBlockSize(grid, block, kernel, shared_for, shared, limit))

VARIANT(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *blocks), ANSWER(blocks, 4))
VARIANT(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (int *blocks), ANSWER(blocks, 4))
VARIANT(cuDeviceComputeCapability, (int *major, int *minor), ANSWER(major, *minor = 9))
VARIANT(cuDeviceCanAccessPeer, (int *can), ANSWER(can, 0))
VARIANT(cuDeviceGetUuid_v2, (char *uuid), (memset(uuid, 1, 16), SUCCESS))
VARIANT(cuMemHostGetDevicePointer_v2, (void **device, void *host), ANSWER(device, host))
VARIANT(cuMemHostGetFlags, (unsigned *flags), ANSWER(flags, 2))
VARIANT(cuDevicePrimaryCtxSetFlags, (void), SUCCESS)
VARIANT(cuDevicePrimaryCtxSetFlags_v2, (void), SUCCESS)
VARIANT(cuFuncSetCacheConfig, (void), SUCCESS)
VARIANT(cuProfilerStart, (void), SUCCESS)
VARIANT(cuProfilerStop, (void), SUCCESS)
// clang-format on
