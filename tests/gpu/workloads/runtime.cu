// A program on the static runtime. Without a GPU it prints the runtime's error, and exits.
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <vector>

#define CHECK(call)                                                                                \
    if (cudaError_t error = (call)) {                                                              \
        std::printf("%s: %s\n", #call, cudaGetErrorName(error));                                   \
        std::exit(3);                                                                              \
    }

namespace demo
{
template <typename T> __global__ void add(T *values, T amount)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}
} // namespace demo

__global__ void twice(int *values)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] *= 2;
}

static void count_callback(void *count)
{
    ++*static_cast<int *>(count);
}

int main()
{
    const int count = 1024;
    int *values;
    cudaStream_t stream;
    CHECK(cudaMalloc(&values, count * sizeof(int)));
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    std::vector<int> host(count, 1);
    CHECK(cudaMemcpy(values, host.data(), count * sizeof(int), cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
    for (int i = 0; i < 100; i++)
        demo::add<<<8, 128, 0, stream>>>(values, i);

    cudaLaunchAttribute priority = {};
    priority.id = cudaLaunchAttributePriority;
    priority.val.priority = -1;
    cudaLaunchConfig_t config = {dim3(4), dim3(256), 0, stream, &priority, 1};
    CHECK(cudaLaunchKernelEx(&config, twice, values));

    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 3; i++)
        demo::add<<<8, 128, 0, stream>>>(values, 1);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 5; i++)
        CHECK(cudaGraphLaunch(replay, stream));

    int callbacks = 0;
    CHECK(cudaLaunchHostFunc(stream, count_callback, &callbacks));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpy2D(host.data(), 256, values, 256, 256, 16, cudaMemcpyDeviceToHost));
    void *too_much;
    std::printf("value %d, callbacks %d, %s\n", host[count - 1], callbacks,
                cudaGetErrorName(cudaMalloc(&too_much, size_t{1} << 50)));

    // After a reset the driver may hand out the same handles for other kernels.
    CHECK(cudaDeviceReset());
    CHECK(cudaMalloc(&values, count * sizeof(int)));
    twice<<<8, 128>>>(values); // launch
    CHECK(cudaDeviceSynchronize());
}
