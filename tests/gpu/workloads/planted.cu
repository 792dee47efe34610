// Leaks one allocation of each kind, each with a size of its own, and frees a twin of each.
// The argument says how it ends: by "exit", by a "reset", or after making "mistakes".
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <initializer_list>

#define OK(call)                                                                                   \
    if (int status = (call))                                                                       \
    std::exit(std::fprintf(stderr, "%s: %d\n", #call, status))

constexpr size_t PAGE = 2 << 20;

// The driver reserves this much for every thread that the device can hold, at the first launch.
__global__ void needs_local_memory(int *out, int step)
{
    volatile int table[1024];
    for (int i = 0; i < 1024; i++)
        table[i * step % 1024] = i;
    *out = table[step];
}

static void plant_plain(bool frees)
{
    void *device, *pitched, *managed, *pinned, *async, *registered = std::malloc(1006);
    size_t pitch;
    OK(cudaMalloc(&device, 1001));
    OK(cudaMallocPitch(&pitched, &pitch, 100, 7));
    OK(cudaMallocManaged(&managed, 1003));
    OK(cudaMallocHost(&pinned, 1004));
    OK(cudaMallocAsync(&async, 1005, 0));
    OK(cudaHostRegister(registered, 1006, 0));
    needs_local_memory<<<1, 1>>>(static_cast<int *>(device), 3);
    if (frees)
        OK(cudaFree(device) || cudaFree(pitched) || cudaFree(managed) || cudaFreeHost(pinned) ||
           cudaFreeAsync(async, 0) || cudaHostUnregister(registered));
}

// compute-sanitizer counts an array's elements, so these have one byte each.
static void plant_arrays(bool frees)
{
    cudaChannelFormatDesc bytes = cudaCreateChannelDesc<char>();
    cudaArray_t array;
    cudaMipmappedArray_t mipmap;
    OK(cudaMalloc3DArray(&array, &bytes, make_cudaExtent(33, 7, 2)));
    OK(cudaMallocMipmappedArray(&mipmap, &bytes, make_cudaExtent(16, 16, 0), 3));
    if (frees)
        OK(cudaFreeArray(array) || cudaFreeMipmappedArray(mipmap));
}

static void plant_virtual(bool frees)
{
    CUmemAllocationProp where = {};
    where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    where.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUdeviceptr range;
    CUmemGenericAllocationHandle handle;
    OK(cuMemAddressReserve(&range, 4 * PAGE, 0, 0, 0));
    OK(cuMemCreate(&handle, PAGE, &where, 0));
    OK(cuMemMap(range + PAGE, PAGE, 0, handle, 0) || cuMemRelease(handle));
    if (frees)
        OK(cuMemUnmap(range, 4 * PAGE) || cuMemAddressFree(range, 4 * PAGE));
}

static void plant_in_graph(bool frees)
{
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    void *scratch, *result;
    OK(cudaStreamCreate(&stream) || cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&scratch, 5000, stream) || cudaFreeAsync(scratch, stream));
    OK(cudaMallocAsync(&result, 1007, stream));
    OK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphLaunch(executable, stream) || cudaStreamSynchronize(stream));
    if (frees)
        OK(cudaFree(result));
    OK(cudaGraphExecDestroy(executable) || cudaGraphDestroy(graph) || cudaStreamDestroy(stream));
}

static void make_mistakes()
{
    void *twice, *pinned, *huge;
    OK(cudaMalloc(&twice, 64) || cudaFree(twice) || cudaMallocHost(&pinned, 64));
    std::printf("%d ", cudaFree(twice));
    std::printf("%d ", cudaFree(pinned));
    std::printf("%d ", cudaFree(reinterpret_cast<void *>(0x1000)));
    std::printf("%d\n", cudaMalloc(&huge, size_t(1) << 40));
}

int main(int, char **arguments)
{
    for (bool frees : {true, false}) {
        plant_plain(frees);
        plant_arrays(frees);
        plant_virtual(frees);
        plant_in_graph(frees);
    }
    OK(cudaDeviceSynchronize());
    if (std::strcmp(arguments[1], "mistakes") == 0)
        make_mistakes();
    if (std::strcmp(arguments[1], "reset") == 0)
        OK(cudaDeviceReset());
}
