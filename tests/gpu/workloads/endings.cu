// Kernels that fault, picked by the argument. The comments are for the tests.
#include <cassert>
#include <cstdio>
#include <string>

__global__ void harmless(int *values)
{
    values[0] = 1;
}

__global__ void strays(int *values, long stride)
{
    values[blockIdx.x * stride] = 2; // strays
}

__global__ void insists(int *values)
{
    assert(values[0] == 0); // insists
}

static void step(cudaStream_t stream, int *values, int blocks)
{
    harmless<<<1, 1, 0, stream>>>(values);
    strays<<<blocks, 1, 0, stream>>>(values, 1L << 34); // launch of strays
    harmless<<<1, 1, 0, stream>>>(values);
}

int main(int, char **arguments)
{
    std::string job = arguments[1];
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    int *values;
    cudaStreamCreate(&stream);
    cudaMalloc(&values, sizeof *values);
    for (int i = 0; i < 10000; i++)
        step(stream, values, 1);
    cudaDeviceSynchronize();
    if (job == "graph")
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    step(stream, values, job == "graph" || job == "shape" ? 8 : 1);
    if (job == "graph") {
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&executable, graph);
        cudaGraphLaunch(executable, stream);
    } else if (job == "assertion") {
        insists<<<1, 1, 0, stream>>>(values); // launch of insists
    }
    std::printf("%d\n", cudaDeviceSynchronize());
}
