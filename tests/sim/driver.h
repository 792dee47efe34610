// The part of the driver API that the tests use, declared here so that they need no toolkit.
// Both the simulated driver and the real one implement it.
#pragma once

#include <stdalign.h>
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
    UPDATE_FAILED = 910,
};

enum {
    STREAM_NON_BLOCKING = 1,
    EVENT_WITHOUT_TIME = 2
};
enum node_type {
    NODE_KERNEL,
    NODE_COPY,
    NODE_FILL,
    NODE_HOST,
    NODE_CHILD_GRAPH,
    NODE_EMPTY,
    NODE_RECORD = 7,
    NODE_ALLOCATES = 10,
    NODE_FREES,
    NODE_CONDITIONAL = 13
};
enum {
    ATTRIBUTE_OVERLAPS = 6,
    ATTRIBUTE_DEVICE_UPDATABLE = 13
};
enum {
    LOCATION_DEVICE = 1,
    LOCATION_HOST,
    LOCATION_HOST_NUMA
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
    MEMORY_DEVICE,
    MEMORY_UNIFIED = 4
};
enum {
    POINTER_SYNC_MEMOPS = 6,
    CONTEXT_SYNC_MEMOPS = 0x80
};

typedef uint64_t CUdeviceptr;
typedef struct context *CUcontext;
typedef struct module *CUmodule;
typedef struct kernel *CUfunction;
typedef struct stream *CUstream;
typedef struct event *CUevent;
typedef struct graph *CUgraph;
typedef struct node *CUgraphNode;
typedef struct user_object *CUuserObject;
typedef void host_function(void *data);
typedef void stream_callback(CUstream stream, int status, void *data);
typedef size_t shared_memory_function(int block_size);

struct host_node {
    host_function *function;
    void *data;
};

struct child_node {
    int type, reserved[3];
    CUgraph graph;
    int is_moved;
    uint64_t rest[28];
};

struct conditional_node {
    int type, reserved[3];
    uint64_t handle;
    int kind;
    unsigned size;
    CUgraph *bodies;
    CUcontext context;
    uint64_t rest[26];
};

struct kernel_node {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    void **arguments, **extra;
    CUfunction kernel;
    CUcontext context;
};

struct fill_node {
    CUdeviceptr target;
    size_t pitch;
    unsigned value, element_size;
    size_t width, height;
};

struct copy_3d {
    struct volume_side {
        size_t x, y, z, level;
        int type;
        const void *host;
        CUdeviceptr device;
        void *array, *reserved;
        size_t pitch, height;
    } source, target;
    size_t width, height, depth;
};

struct edge_data {
    unsigned char from_port, to_port, type, reserved[5];
};

struct launch_attribute {
    int id;
    alignas(8) unsigned value[16];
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

struct array_description {
    size_t width, height, depth;
    int format;
    unsigned channels, flags;
};

// The start of both CUmemAllocationProp and CUmemPoolProps.
struct memory_properties {
    int type, handle_types;
    int location_type, location_id;
    uint64_t rest[9];
};

struct allocation_node {
    struct memory_properties pool;
    void *access;
    size_t access_count, size;
    CUdeviceptr address;
};

struct ipc_handle {
    CUdeviceptr address;
    size_t size;
    char rest[48];
};

struct external_description {
    uint64_t type_and_handle[3];
    uint64_t size;
    uint64_t rest[9];
};

struct buffer_description {
    uint64_t offset, size, rest[9];
};

#define LAUNCH_PARAMETERS                                                                          \
    CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,      \
        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,                \
        void **arguments, void **extra

int cuInit(unsigned flags);
int cuCoredumpSetAttributeGlobal(int attribute, void *value, size_t *size);
int cuDriverGetVersion(int *version);
int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *status);
int cuProfilerStart(void);
int cuProfilerStop(void);
int cuIpcGetMemHandle(struct ipc_handle *handle, CUdeviceptr pointer);
int cuFuncGetParamInfo(CUfunction function, size_t position, size_t *offset, size_t *size);
int cuLinkAddData_v2(uint64_t state, int type, const char *text, size_t size);
int cuLinkAddFile_v2(uint64_t state, int type, const char *path);
int cuLinkComplete(uint64_t state, const void **image, size_t *size);
int cuModuleLoadDataEx(CUmodule *module, const void *image);
int cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule module, const char *name);
int cuCtxRecordEvent(CUcontext context, CUevent event);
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
int cuGreenCtxCreate(CUcontext *green, void *resources, int device, unsigned flags);
int cuGreenCtxDestroy(CUcontext green);
int cuCtxFromGreenCtx(CUcontext *context, CUcontext green);

int cuMemAlloc_v2(CUdeviceptr *pointer, size_t size);
int cuMemFree_v2(CUdeviceptr pointer);
int cuMemHostAlloc(void **pointer, size_t size, unsigned flags);
int cuMemFreeHost(void *pointer);
int cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height,
                       unsigned element);
int cuMemAllocManaged(CUdeviceptr *pointer, size_t size, unsigned flags);
int cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags);
int cuMemHostUnregister(void *pointer);
int cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr pointer);
int cuArray3DCreate_v2(uint64_t *array, const struct array_description *description);
int cuArrayDestroy(uint64_t array);
int cuMipmappedArrayCreate(uint64_t *mipmap, const struct array_description *description,
                           unsigned levels);
int cuMipmappedArrayDestroy(uint64_t mipmap);
int cuIpcOpenMemHandle_v2(CUdeviceptr *pointer, struct ipc_handle handle, unsigned flags);
int cuIpcCloseMemHandle(CUdeviceptr pointer);
int cuImportExternalMemory(uint64_t *memory, const struct external_description *description);
int cuExternalMemoryGetMappedBuffer(CUdeviceptr *pointer, uint64_t memory,
                                    const struct buffer_description *description);
int cuDestroyExternalMemory(uint64_t memory);
int cuMemPoolCreate(uint64_t *pool, const struct memory_properties *properties);
int cuMemPoolDestroy(uint64_t pool);
int cuMemGetDefaultMemPool(uint64_t *pool, const int location[2], int type);
int cuMemGetMemPool(uint64_t *pool, const int location[2], int type);
int cuMemAllocAsync(CUdeviceptr *pointer, size_t size, CUstream stream);
int cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t size, uint64_t pool, CUstream stream);
int cuMemFreeAsync(CUdeviceptr pointer, CUstream stream);
int cuMemAddressReserve(CUdeviceptr *pointer, size_t size, size_t alignment, CUdeviceptr hint,
                        uint64_t flags);
int cuMemAddressFree(CUdeviceptr pointer, size_t size);
int cuMemCreate(uint64_t *handle, size_t size, const struct memory_properties *properties,
                uint64_t flags);
int cuMemImportFromShareableHandle(uint64_t *handle, void *shared, int type);
int cuMemRetainAllocationHandle(uint64_t *handle, CUdeviceptr pointer);
int cuMemRelease(uint64_t handle);
int cuMemMap(CUdeviceptr pointer, size_t size, size_t offset, uint64_t handle, uint64_t flags);
int cuMemUnmap(CUdeviceptr pointer, size_t size);
int cuLibraryLoadData(uint64_t *library, const void *code, void *options, void *values,
                      unsigned count, void *own_options, void *own_values, unsigned own_count);
int cuLibraryUnload(uint64_t library);
int cuLinkCreate_v2(unsigned count, void *options, void *values, uint64_t *state);
int cuLinkDestroy(uint64_t state);
int cuTexObjectCreate(uint64_t *texture, const void *resource, const void *sampling,
                      const void *view);
int cuTexObjectDestroy(uint64_t texture);
int cuPointerGetAttribute(int *value, int attribute, CUdeviceptr pointer);
int cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
                           CUdeviceptr pointer);
int cuMemGetInfo_v2(size_t *available, size_t *total);
int cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t size);
int cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t size);
int cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t size, CUstream stream);
int cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t size, CUstream stream);
int cuMemcpyDtoD_v2(CUdeviceptr target, CUdeviceptr source, size_t size);
int cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream);
int cuMemsetD8_v2(CUdeviceptr target, unsigned char value, size_t size);
int cuPointerSetAttribute(const unsigned *value, int attribute, CUdeviceptr pointer);
int cuCtxGetFlags(unsigned *flags);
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
int cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUcontext *green);
int cuStreamGetGreenCtx(CUstream stream, CUcontext *green);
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
int cuGraphCreate(CUgraph *graph, unsigned flags);
int cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, void *after, void *edges, size_t count,
                      void *params);
int cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                            size_t count, const struct kernel_node *params);
int cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                             size_t count, CUgraph child);
int cuGraphAddEventRecordNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, CUevent event);
int cuGraphConditionalHandleCreate(uint64_t *handle, CUgraph graph, CUcontext context,
                                   unsigned value, unsigned flags);
int cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                              const struct edge_data *data, size_t count);
int cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                 const struct edge_data *data, size_t count);
int cuGraphGetEdges_v2(CUgraph graph, CUgraphNode *from, CUgraphNode *to, struct edge_data *data,
                       size_t *count);
int cuGraphClone(CUgraph *clone, CUgraph graph);
int cuGraphNodeFindInClone(CUgraphNode *node, CUgraphNode original, CUgraph clone);
int cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child);
int cuGraphKernelNodeGetAttribute(CUgraphNode node, int attribute, unsigned *value);
int cuGraphKernelNodeSetAttribute(CUgraphNode node, int attribute, const unsigned *value);
int cuGraphMemcpyNodeGetParams(CUgraphNode node, struct copy_3d *params);
int cuGraphMemsetNodeGetParams(CUgraphNode node, struct fill_node *params);
int cuGraphExecKernelNodeSetParams_v2(CUgraph executable, CUgraphNode node,
                                      const struct kernel_node *params);
int cuGraphExecChildGraphNodeSetParams(CUgraph executable, CUgraphNode node, CUgraph child);
int cuGraphNodeSetEnabled(CUgraph executable, CUgraphNode node, unsigned is_enabled);
int cuUserObjectCreate(CUuserObject *object, void *data, host_function *destroy, unsigned count,
                       unsigned flags);
int cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags);
int cuStreamGetCaptureInfo_v3(CUstream stream, int *status, uint64_t *id, CUgraph *graph,
                              const CUgraphNode **tails, const struct edge_data **edges,
                              size_t *count);
int cuGraphExecUpdate_v2(CUgraph executable, CUgraph graph, uint64_t result[3]);
int cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count);
int cuGraphNodeGetType(CUgraphNode node, int *type);
int cuGraphKernelNodeGetParams_v2(CUgraphNode node, struct kernel_node *params);
int cuGraphHostNodeGetParams(CUgraphNode node, struct host_node *params);
int cuGraphMemAllocNodeGetParams(CUgraphNode node, struct allocation_node *params);
int cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *pointer);

int cuGraphKernelNodeGetParams(CUgraphNode node, struct kernel_node *params);
int cuStreamGetCaptureInfo_v2(CUstream stream, int *status, uint64_t *id, CUgraph *graph,
                              const CUgraphNode **tails, size_t *count);
int cuGraphUpload(CUgraph executable, CUstream stream);
int cuGraphLaunch(CUgraph executable, CUstream stream);
int cuGraphDestroy(CUgraph graph);
int cuGraphExecDestroy(CUgraph executable);

// The simulated driver alone has these.
// Makes the next `count` calls of a symbol fail.
void sim_inject_error(const char *symbol, int status, unsigned count);
// Runs a function at the start of a symbol's next call, as a signal handler might.
void sim_inside_next_call(const char *symbol, void (*function)(void));
// How often a symbol was called, by anyone.
unsigned long sim_calls(const char *symbol);
// How often anyone used an event whose context was gone, which can crash a real driver.
unsigned long sim_stale_uses(void);
// How often a green context was current on a second thread, or was destroyed with a stream in it.
unsigned long sim_green_misuses(void);
// The events with a time that were recorded in a stream. Each keeps two kernels from overlapping.
unsigned long sim_timed_records(CUstream stream);
// From now on no signal or cancellation finds the driver with a lock held.
void sim_hold_off_signals(void);
// Each copy and fill then lasts so long.
void sim_slow_transfers(unsigned microseconds);
// Takes device memory with no allocation call, as a kernel's local memory does.
void sim_take_memory(size_t size);
// Runs after each release, when others can already have the address and the call has not returned.
void sim_after_each_release(void (*function)(void));
// How many executable graphs there are.
unsigned long sim_executables(void);
unsigned long sim_running_graphs(void);
// In all launches of graphs so far.
unsigned long sim_programmatic_edges(void);
// For benchmarks, where threads must not share a counter.
void sim_stop_counting(void);

// Its entry points that no table knows. Each returns a digest of all that it was given.
#define FUTURE_PARAMETERS                                                                          \
    long a, long b, long c, long d, long e, long f, long g, long h, double x, float y,             \
        struct copy_2d copy, long last
typedef int future_function(FUTURE_PARAMETERS);
future_function cuFutureCall_v3;
