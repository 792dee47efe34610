// Kernels wait for one that is launched later, in another stream. CUDA does not promise that they
// run at once, but programs count on it. Each wait gives up after about 20 ms.
#include <cstdio>
#include <cuda_runtime.h>
#include <initializer_list>

__global__ void meet(volatile int *flag, int *has_timed_out, bool waits)
{
    if (!waits)
        *flag = 1;
    for (long long start = clock64(); !*flag;) {
        if (clock64() - start > 40000000) {
            *has_timed_out = 1;
            return;
        }
    }
}

int main()
{
    const int count = 40, rounds = 16;
    int *flags;
    cudaStream_t streams[count];
    cudaMalloc(&flags, 2 * sizeof *flags);
    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    meet<<<1, 1>>>(flags, flags + 1, false);
    for (int waiters : {1, 2, 3, 4, 6, 7, 8, 12, 20}) {
        int failures = 0;
        for (int round = 0; round < rounds; round++) {
            int has_timed_out;
            cudaMemset(flags, 0, 2 * sizeof *flags);
            cudaDeviceSynchronize();
            for (int i = 0; i < waiters; i++)
                meet<<<1, 1, 0, streams[i]>>>(flags, flags + 1, true);
            meet<<<1, 1, 0, streams[waiters + round]>>>(flags, flags + 1, false);
            cudaDeviceSynchronize();
            cudaMemcpy(&has_timed_out, flags + 1, sizeof has_timed_out, cudaMemcpyDeviceToHost);
            failures += has_timed_out;
        }
        std::printf("%d:%d ", waiters, failures);
    }
    std::puts("(waiting kernels: rounds that timed out)");
}
