// A compute stream, and a communication stream that overlaps it, queued in the order that lets them
// share one hardware queue. It prints the milliseconds that they take.
#include "spin.cuh"

#include <chrono>
#include <cstdio>

__global__ void compute()
{
    spin_for(100000);
}

__global__ void communicate()
{
    spin_for(600000);
}

int main()
{
    cudaStream_t computing, communicating;
    cudaEvent_t ready, sent;
    cudaStreamCreateWithFlags(&computing, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&communicating, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&ready, cudaEventDisableTiming);
    cudaEventCreateWithFlags(&sent, cudaEventDisableTiming);
    auto start = std::chrono::steady_clock::now();
    // The first layers hold start-up, in which every operation is looked at.
    for (int layer = -1500; layer < 2000; layer++) {
        if (layer == 0) {
            cudaDeviceSynchronize();
            start = std::chrono::steady_clock::now();
        }
        cudaEventRecord(ready, computing);
        cudaStreamWaitEvent(communicating, ready);
        communicate<<<1, 32, 0, communicating>>>();
        for (int i = 0; i < 8; i++)
            compute<<<1, 32, 0, computing>>>();
        cudaEventRecord(sent, communicating);
        cudaStreamWaitEvent(computing, sent);
    }
    cudaError_t error = cudaDeviceSynchronize();
    printf("%.2f\n",
           std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
               .count());
    return error;
}
