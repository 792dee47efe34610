// A graph is made and replayed on many streams while a kernel waits for the host, which releases it
// only afterwards. That kernel gives up after about two seconds. Then the graph runs on.
#include <cstdio>

__global__ void waits(volatile int *flag)
{
    for (long long start = clock64(); !*flag;)
        if (clock64() - start > 4000000000)
            *flag = -1;
}

__global__ void nothing()
{
}

int main()
{
    cudaStream_t streams[32];
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    int *flag;
    cudaMallocHost(&flag, sizeof *flag);
    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    nothing<<<1, 1, 0, streams[0]>>>();
    cudaDeviceSynchronize();
    *flag = 0;
    waits<<<1, 1, 0, streams[0]>>>(flag);
    cudaStreamBeginCapture(streams[1], cudaStreamCaptureModeGlobal);
    nothing<<<1, 1, 0, streams[1]>>>();
    cudaStreamEndCapture(streams[1], &graph);
    cudaGraphInstantiate(&executable, graph);
    for (int i = 0; i < 400; i++) {
        if (i == 200) {
            std::puts(*flag ? "gave up" : "released");
            *flag = 1;
            cudaDeviceSynchronize();
        }
        cudaGraphLaunch(executable, streams[1 + i % 31]);
        cudaStreamSynchronize(streams[1 + i % 31]);
    }
}
