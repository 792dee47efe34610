// Copies and memsets that may run before their calls return. It prints each one's size, which tells
// them apart, and its nanoseconds by the host's clock.
#include <chrono>
#include <cstdio>
#include <cuda.h>
#include <cuda_runtime.h>
#include <vector>

static const size_t ROOM = 512 << 20, MANAGED_ROOM = 32 << 20, STEP = 4096;

template <class Transfer> static void measure(size_t room, Transfer transfer)
{
    static size_t number;
    size_t size = room - STEP * ++number;
    for (int i = 0; i < 5; i++) {
        auto start = std::chrono::steady_clock::now();
        transfer(size);
        cudaDeviceSynchronize();
        std::chrono::nanoseconds took = std::chrono::steady_clock::now() - start;
        std::printf("%zu %ld\n", size, (long)took.count());
    }
}

int main()
{
    char *device, *flagged, *managed, *pinned, *other_pinned;
    std::vector<char> pageable(ROOM);
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMalloc(&device, ROOM);
    cudaMalloc(&flagged, ROOM);
    cudaMallocManaged(&managed, MANAGED_ROOM);
    cudaMallocHost(&pinned, ROOM);
    cudaMallocHost(&other_pinned, ROOM);
    unsigned yes = 1;
    if (cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)flagged))
        return 1;

    const cudaMemcpyKind any = cudaMemcpyDefault;
    measure(ROOM, [&](size_t n) { cudaMemcpy2D(pinned, STEP, device, STEP, STEP, n / STEP, any); });
    measure(ROOM, [&](size_t n) { cudaMemcpy(device, pinned, n, any); });
    measure(ROOM, [&](size_t n) { cudaMemcpy(device, pageable.data(), n, any); });
    measure(ROOM, [&](size_t n) { cudaMemcpyAsync(other_pinned, pinned, n, any, stream); });
    measure(ROOM, [&](size_t n) { cudaMemcpyAsync(pinned, device, n, any, stream); });
    measure(ROOM, [&](size_t n) { cudaMemset(pinned, 0, n); });
    measure(ROOM, [&](size_t n) { cudaMemsetAsync(pinned, 0, n, stream); });
    measure(ROOM, [&](size_t n) { cudaMemcpy(flagged, device, n, any); });
    measure(ROOM, [&](size_t n) { cudaMemset(flagged, 0, n); });
    measure(MANAGED_ROOM, [&](size_t n) { cudaMemcpy(managed, pinned, n, any); });
    measure(MANAGED_ROOM, [&](size_t n) { cudaMemset(managed, 0, n); });
    return cudaGetLastError();
}
