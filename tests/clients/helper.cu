// A library of small helpers over the static runtime, for helper_user.py to load.
#include <cstdio>
#include <cuda.h>
#include <cuda_runtime.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (int status = (call)) {                                                                 \
            std::printf("%s gave %d\n", #call, status);                                            \
            return status;                                                                         \
        }                                                                                          \
    } while (0)

enum {
    WIDTH = 16,
    HEIGHT = 8,
    DEPTH = 4,
    COUNT = WIDTH * HEIGHT
};

template <typename T> __global__ void add_to_each(T **rows, T amount)
{
    rows[blockIdx.x][threadIdx.x] += amount;
}

template <typename T> __global__ void transpose(T *out, const T *in)
{
    out[threadIdx.x * HEIGHT + threadIdx.y] = in[threadIdx.y * WIDTH + threadIdx.x];
}

template <typename Function> static Function *from_driver(const char *name)
{
    void *found = nullptr;
    cudaGetDriverEntryPointByVersion(name, &found, 4000, cudaEnableDefault);
    return reinterpret_cast<Function *>(found);
}

extern "C" int describe(int *multiprocessors)
{
    cudaDeviceProp properties;
    size_t available, total;
    CHECK(cudaGetDeviceProperties(&properties, 0));
    *multiprocessors = properties.multiProcessorCount;
    return cudaMemGetInfo(&available, &total);
}

template <typename T> static int compute(T *values)
{
    const size_t size = COUNT * sizeof(T);
    T *first, *second, **table;
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaHostRegister(values, size, 0));
    CHECK(cudaMalloc(&first, size));
    CHECK(cudaMallocManaged(&second, size));
    CHECK(cudaMalloc(&table, sizeof first));
    CHECK(cudaMemset(second, 0, size));
    CHECK(cudaMemcpy(table, &first, sizeof first, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpyAsync(first, values, size, cudaMemcpyHostToDevice, stream));
    add_to_each<<<1, COUNT, 0, stream>>>(table, T(1));
    transpose<<<1, dim3(WIDTH, HEIGHT), 0, stream>>>(second, first);
    CHECK(cudaMemcpyAsync(first, second, size, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaMemcpyAsync(values, first, size, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpy(table, first, sizeof first, cudaMemcpyDeviceToDevice));
    CHECK(cudaMemcpy(values, first, size, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(table) || cudaFree(second) || cudaFree(first) || cudaHostUnregister(values));
    return cudaStreamDestroy(stream);
}

extern "C" int compute_floats(float *values)
{
    return compute(values);
}

extern "C" int compute_integers(int *values)
{
    return compute(values);
}

// Fills an array from `in`, and reads it back into `out`.
extern "C" int through_array(char *in, char *out, int bits, bool is_float, bool is_layered)
{
    auto kind = is_float ? cudaChannelFormatKindFloat : cudaChannelFormatKindSigned;
    cudaChannelFormatDesc format = cudaCreateChannelDesc(bits, 0, 0, 0, kind);
    cudaMemcpy3DParms up = {}, down = {};
    up.extent = down.extent = make_cudaExtent(WIDTH, HEIGHT, DEPTH);
    CHECK(cudaMalloc3DArray(&up.dstArray, &format, up.extent, is_layered ? cudaArrayLayered : 0));
    up.srcPtr = make_cudaPitchedPtr(in, WIDTH * bits / 8, WIDTH, HEIGHT);
    up.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3DAsync(&up));
    down.srcArray = up.dstArray;
    down.dstPtr = make_cudaPitchedPtr(out, WIDTH * bits / 8, WIDTH, HEIGHT);
    down.kind = cudaMemcpyDeviceToHost;
    CHECK(cudaMemcpy3D(&down));
    return cudaFreeArray(up.dstArray);
}

extern "C" int leak(size_t bytes)
{
    void *memory;
    return cudaMalloc(&memory, bytes);
}

extern "C" int leak_in_own_context(size_t bytes)
{
    CUcontext context;
    CHECK(from_driver<int(CUcontext *, unsigned, int)>("cuCtxCreate")(&context, 0, 0));
    auto pop = from_driver<int(CUcontext *)>("cuCtxPopCurrent");
    CHECK(pop(&context) || from_driver<int(CUcontext)>("cuCtxPushCurrent")(context));
    CHECK(leak(bytes) || pop(&context));
    return from_driver<int(CUcontext)>("cuCtxDestroy")(context);
}

extern "C" int reset()
{
    return cudaDeviceReset();
}
