// The part of the driver API that the tests use, declared here so that they need no toolkit.
// Both the simulated driver and the real one implement it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    LAUNCH_FAILED = 719,
    NOT_PERMITTED = 800,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_IMPLICIT = 906,
};

enum {
    STREAM_NON_BLOCKING = 1
};
enum {
    CAPTURE_GLOBAL,
    CAPTURE_THREAD_LOCAL,
    CAPTURE_RELAXED
};
enum {
    LOOKUP_PER_THREAD_STREAM = 2
};
enum {
    MEMORY_HOST = 1,
    MEMORY_DEVICE
};

typedef uint64_t CUdeviceptr;
typedef struct context *CUcontext;
typedef struct module *CUmodule;
typedef struct kernel *CUfunction;
typedef struct stream *CUstream;
typedef struct event *CUevent;
typedef struct graph *CUgraph;
typedef struct operation *CUgraphNode;
typedef void host_function(void *data);
typedef void stream_callback(CUstream stream, int status, void *data);
typedef size_t shared_memory_function(int block_size);

struct host_node {
    host_function *function;
    void *data;
};

struct launch_attribute {
    int id;
    _Alignas(8) unsigned value[16];
};

struct launch_config {
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
    struct launch_attribute *attributes;
    unsigned attribute_count;
};

struct copy_side {
    size_t x, y;
    int type;
    void *host;
    CUdeviceptr device;
    void *array;
    size_t pitch;
};

struct copy_2d {
    struct copy_side source, target;
    size_t width, height;
};

#define LAUNCH_PARAMETERS                                                                          \
    CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,      \
        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,                \
        void **arguments, void **extra

int cuInit(unsigned flags);
int cuDriverGetVersion(int *version);
int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *status);
int cuGetExportTable(const void **table, const void *id);
int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetCount(int *count);
int cuDeviceGetName(char *name, int length, int device);
int cuDeviceGetPCIBusId(char *id, int length, int device);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuDevicePrimaryCtxRetain(CUcontext *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active);
int cuCtxCreate_v2(CUcontext *context, unsigned flags, int device);
int cuCtxDestroy_v2(CUcontext context);
int cuCtxSetCurrent(CUcontext context);
int cuCtxGetCurrent(CUcontext *context);
int cuCtxPushCurrent_v2(CUcontext context);
int cuCtxPopCurrent_v2(CUcontext *context);
int cuCtxGetDevice(int *device);
int cuCtxSynchronize(void);
int cuCtxGetId(CUcontext context, uint64_t *id);
int cuDevicePrimaryCtxReset_v2(int device);

int cuMemAlloc_v2(CUdeviceptr *pointer, size_t size);
int cuMemFree_v2(CUdeviceptr pointer);
int cuMemHostAlloc(void **pointer, size_t size, unsigned flags);
int cuMemFreeHost(void *pointer);
int cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
                           CUdeviceptr pointer);
int cuMemGetInfo_v2(size_t *available, size_t *total);
int cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t size);
int cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t size);
int cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t size, CUstream stream);
int cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t size, CUstream stream);
int cuMemcpy2D_v2(const struct copy_2d *copy);
int cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream);

int cuModuleLoadData(CUmodule *module, const void *image);
int cuModuleUnload(CUmodule module);
int cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name);
int cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module);
int cuLibraryGetKernel(CUfunction *kernel, CUmodule library, const char *name);
int cuLibraryEnumerateKernels(CUfunction *kernels, unsigned count, CUmodule library);
int cuKernelGetFunction(CUfunction *function, CUfunction kernel);
int cuFuncGetAttribute(int *value, int attribute, CUfunction function);
int cuFuncGetName(const char **name, CUfunction function);
int cuKernelGetName(const char **name, CUfunction kernel);
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction function,
                                     shared_memory_function *shared_for, size_t shared_bytes,
                                     int limit);
int cuLaunchKernel(LAUNCH_PARAMETERS);
int cuLaunchKernel_ptsz(LAUNCH_PARAMETERS);
int cuLaunchKernelEx(const struct launch_config *config, CUfunction function, void **arguments,
                     void **extra);

int cuStreamCreate(CUstream *stream, unsigned flags);
int cuStreamDestroy_v2(CUstream stream);
int cuStreamGetCtx(CUstream stream, CUcontext *context);
int cuStreamGetId(CUstream stream, uint64_t *id);
int cuStreamQuery(CUstream stream);
int cuStreamSynchronize(CUstream stream);
int cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags);
int cuStreamAddCallback(CUstream stream, stream_callback *callback, void *data, unsigned flags);
int cuLaunchHostFunc(CUstream stream, host_function *function, void *data);
int cuEventCreate(CUevent *event, unsigned flags);
int cuEventDestroy_v2(CUevent event);
int cuEventRecord(CUevent event, CUstream stream);
int cuEventQuery(CUevent event);
int cuEventSynchronize(CUevent event);
int cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

int cuStreamBeginCapture_v2(CUstream stream, int mode);
int cuStreamEndCapture(CUstream stream, CUgraph *graph);
int cuStreamIsCapturing(CUstream stream, int *status);
int cuThreadExchangeStreamCaptureMode(int *mode);
int cuGraphInstantiateWithFlags(CUgraph *executable, CUgraph graph, uint64_t flags);
int cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count);
int cuGraphNodeGetType(CUgraphNode node, int *type);
int cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUfunction *params);
int cuGraphHostNodeGetParams(CUgraphNode node, struct host_node *params);
int cuGraphLaunch(CUgraph executable, CUstream stream);

// The simulated driver alone has these.
// Makes the next `count` calls of a symbol fail.
void sim_inject_error(const char *symbol, int status, unsigned count);
// How often a symbol was called, by anyone.
unsigned long sim_calls(const char *symbol);
// How often anyone used an event whose context was gone, which can crash a real driver.
unsigned long sim_stale_uses(void);
// For benchmarks, where threads must not share a counter.
void sim_stop_counting(void);

// Its entry points that no table knows. Each returns a digest of all that it was given.
#define FUTURE_PARAMETERS                                                                          \
    long a, long b, long c, long d, long e, long f, long g, long h, double x, float y,             \
        struct copy_2d copy, long last
typedef int future_function(FUTURE_PARAMETERS);
future_function cuFutureCall_v3;
