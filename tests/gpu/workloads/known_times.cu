// Kernels that last a known time: first queued back to back, then one at a time on an idle stream.
#include <cstdio>
#include <cuda_runtime.h>

static __device__ unsigned long long now_ns()
{
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

template <int microseconds, bool is_idle> __global__ void spin()
{
    for (unsigned long long start = now_ns(); now_ns() - start < microseconds * 1000ULL;)
        continue;
}

template <int microseconds> static void run(cudaStream_t stream, int count)
{
    for (int i = 0; i < count; i++)
        spin<microseconds, false><<<1, 32, 0, stream>>>();
    for (int i = 0; i < count; i++) {
        cudaStreamSynchronize(stream);
        spin<microseconds, true><<<1, 32, 0, stream>>>();
    }
}

int main()
{
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    run<1>(stream, 500);
    run<3>(stream, 500);
    run<10>(stream, 500);
    run<30>(stream, 500);
    run<100>(stream, 500);
    run<1000>(stream, 100);
    run<10000>(stream, 30);
    std::puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
