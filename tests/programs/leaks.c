// Programs that leak, grow, or free wrongly. The comments at the ends of lines are for the tests.
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define MIB ((size_t)1 << 20)
enum {
    FORMAT_HALF = 0x10,
    FORMAT_FLOAT = 0x20,
    FORMAT_BC1 = 0x91,
    LAYERED = 1,
    PAGE = 4096
};

static const struct memory_properties on_first = {.location_type = 1};
static const struct memory_properties on_second = {.location_type = 1, .location_id = 1};

static OWN_FRAME void plant_owned(bool frees)
{
    static char host[2][64];
    CUdeviceptr plain, pitched, managed, shared, buffer;
    uint64_t array, mipmap, external;
    void *pinned;
    size_t pitch;
    OK(cuMemAlloc_v2(&plain, 1001)); // plain
    OK(cuMemAllocPitch_v2(&pitched, &pitch, 100, 7, 4));
    OK(cuMemAllocManaged(&managed, 1003, 1));
    OK(cuMemHostAlloc(&pinned, 1004, 0));
    OK(cuMemHostRegister_v2(host[frees], 60, 0));
    OK(cuArray3DCreate_v2(&array, &(struct array_description){33, 7, 0, FORMAT_FLOAT, 2, 0}));
    OK(cuMipmappedArrayCreate(&mipmap,
                              &(struct array_description){16, 8, 3, FORMAT_HALF, 1, LAYERED}, 9));
    for (int opens = 0; opens < 2; opens++)
        OK(cuIpcOpenMemHandle_v2(
            &shared, (struct ipc_handle){.address = 0x7000 + frees * PAGE, .size = 1008}, 1));
    OK(cuIpcCloseMemHandle(shared));
    OK(cuImportExternalMemory(&external, &(struct external_description){.size = 1009}));
    OK(cuExternalMemoryGetMappedBuffer(&buffer, external,
                                       &(struct buffer_description){.size = 500}));
    if (frees)
        OK(cuMemFree_v2(plain) || cuMemFree_v2(pitched) || cuMemFree_v2(managed) ||
           cuMemFreeHost(pinned) || cuMemHostUnregister(host[frees]) || cuArrayDestroy(array) ||
           cuMipmappedArrayDestroy(mipmap) || cuIpcCloseMemHandle(shared) || cuMemFree_v2(buffer) ||
           cuDestroyExternalMemory(external));
}

static OWN_FRAME void plant_lasting(bool frees)
{
    CUdeviceptr pooled, range, scratch, result;
    uint64_t pool, handle, retained;
    OK(cuMemPoolCreate(&pool, &on_second) || cuMemAllocFromPoolAsync(&pooled, 1005, pool, NULL));
    OK(cuMemAddressReserve(&range, (size_t)8 * PAGE, 0, 0, 0) ||
       cuMemCreate(&handle, PAGE, &on_first, 0));
    for (size_t page = 1; page <= 3; page += 2)
        OK(cuMemMap(range + page * PAGE, PAGE, 0, handle, 0));
    OK(cuMemRelease(handle) || cuMemRetainAllocationHandle(&retained, range + PAGE + 5));

    CUstream stream;
    CUgraph graph, executable;
    OK(cuStreamCreate(&stream, 0) || cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuMemAllocAsync(&scratch, 5000, stream) || cuMemFreeAsync(scratch, stream));
    OK(cuMemAllocAsync(&result, 1007, stream)); // captured
    OK(cuStreamEndCapture(stream, &graph) || cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream) || cuMemFreeAsync(result, stream) ||
       cuGraphLaunch(executable, stream));
    if (frees)
        OK(cuMemFreeAsync(pooled, NULL) || cuMemPoolDestroy(pool) ||
           cuMemUnmap(range, (size_t)8 * PAGE) || cuMemRelease(retained) ||
           cuMemAddressFree(range, (size_t)8 * PAGE) || cuMemFree_v2(result) ||
           cuGraphExecDestroy(executable) || cuGraphDestroy(graph) || cuStreamDestroy_v2(stream));
}

static OWN_FRAME void plant_handles(bool frees)
{
    CUcontext context;
    CUevent event;
    CUmodule module;
    uint64_t library, link, texture;
    OK(cuEventCreate(&event, 0) || cuModuleLoadData(&module, ".entry empty"));
    OK(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLinkCreate_v2(0, NULL, NULL, &link) || cuTexObjectCreate(&texture, NULL, NULL, NULL));
    OK(cuCtxCreate_v2(&context, 0, 1) || cuCtxPopCurrent_v2(NULL));
    if (frees)
        OK(cuEventDestroy_v2(event) || cuModuleUnload(module) || cuLibraryUnload(library) ||
           cuLinkDestroy(link) || cuTexObjectDestroy(texture) || cuCtxDestroy_v2(context));
}

static CUcontext start(void)
{
    CUcontext context;
    OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
    return context;
}

// Arguments: "clean", or how it ends.
SCENARIO(every_kind)
{
    const char *ending = arguments[0];
    CUcontext context = start();
    if (strcmp(ending, "destroy") == 0)
        OK(cuCtxCreate_v2(&context, 0, 0));
    for (int frees = 1; frees >= (strcmp(ending, "clean") == 0); frees--) {
        plant_owned(frees);
        plant_lasting(frees);
        plant_handles(frees);
    }
    OK(cuDevicePrimaryCtxRetain(&(CUcontext){0}, 0) || cuDevicePrimaryCtxRelease_v2(0));
    if (strcmp(ending, "destroy") == 0)
        OK(cuCtxDestroy_v2(context));
    if (strcmp(ending, "release") == 0)
        OK(cuDevicePrimaryCtxRelease_v2(0));
    if (strcmp(ending, "reset") == 0)
        OK(cuDevicePrimaryCtxReset_v2(0));
}

SCENARIO(odd_memory)
{
    start();
    uint64_t imported, blocks, pool;
    CUdeviceptr range, on_host;
    OK(cuMemImportFromShareableHandle(&imported, &range, 1) ||
       cuMemAddressReserve(&range, PAGE, 0, 0, 0));
    OK(cuMemMap(range, PAGE, 0, imported, 0));
    OK(cuArray3DCreate_v2(&blocks, &(struct array_description){10, 8, 0, FORMAT_BC1, 4, 0}));
    OK(cuMemPoolCreate(&pool, &(struct memory_properties){.location_type = 3}));
    OK(cuMemAllocFromPoolAsync(&on_host, 77, pool, NULL));
}

static OWN_FRAME CUdeviceptr allocate(size_t size)
{
    CUdeviceptr pointer;
    OK(cuMemAlloc_v2(&pointer, size)); // allocate
    return pointer;
}

SCENARIO(mistaken_frees)
{
    start();
    void *pinned;
    CUcontext context;
    CUdeviceptr twice = allocate(2000), kept = allocate(3000);
    OK(cuMemHostAlloc(&pinned, 4000, 0)); // pinned
    OK(cuMemFree_v2(twice));              // first free
    for (int i = 0; i < number_in("3"); i++)
        SHOW(cuMemFree_v2(twice));         // second free
    SHOW(cuMemFree_v2((uintptr_t)pinned)); // wrong free
    SHOW(cuMemFree_v2(kept + 8));          // unknown free
    OK(cuMemFree_v2(0) || cuCtxCreate_v2(&context, 0, 0));
    CUdeviceptr gone = allocate(50);
    OK(cuCtxDestroy_v2(context));
    SHOW(cuMemFree_v2(gone)); // after teardown
    sim_inject_error("cuMemFree_v2", LAUNCH_FAILED, 1);
    SHOW(cuMemFree_v2(kept));
    OK(cuMemFreeHost(pinned));
}

static OWN_FRAME void *take_the_address(void *unused)
{
    OK(cuCtxSetCurrent(start()));
    printf("%d\n", allocate(20) != 0);
    return unused;
}

static void let_another_thread_allocate(void)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, take_the_address, NULL) || pthread_join(thread, NULL));
}

SCENARIO(address_is_reused_during_its_free)
{
    start();
    CUdeviceptr pointer = allocate(10), base;
    size_t size;
    sim_after_each_release(let_another_thread_allocate);
    OK(cuMemFree_v2(pointer) || cuMemGetAddressRange_v2(&base, &size, pointer));
    EXPECT(size == 20);
}

static OWN_FRAME CUdeviceptr hold_large(void)
{
    CUdeviceptr pointer = allocate(600 * MIB);
    EXPECT(pointer);
    return pointer;
}

// 100 bytes, a pause, a peak, a pause, and 300 bytes.
SCENARIO(phases)
{
    start();
    allocate(100);
    sleep_ms(100);
    CUdeviceptr large = hold_large(), brief = allocate(200), refused;
    SHOW(cuMemAlloc_v2(&refused, 500 * MIB)); // refused
    OK(cuMemFree_v2(brief));
    sleep_ms(100);
    OK(cuMemFree_v2(large));
    sleep_ms(100);
    allocate(300);
}

// A spike that is far briefer than the run, and then a kernel that runs while nothing is launched.
SCENARIO(spikes_on_one_of_two_devices)
{
    struct gpu gpu = gpu_start();
    uint64_t handle;
    allocate(10 * MIB);
    OK(cuMemCreate(&handle, 6 * MIB, &on_second, 0));
    OK(cuMemFree_v2(allocate(500 * MIB)));
    OK(gpu_launch(gpu.sleep, NULL, 600000000) || cuCtxSynchronize());
}

SCENARIO(first_launch_takes_memory)
{
    struct gpu gpu = gpu_start();
    allocate(10 * MIB);
    OK(gpu_launch(gpu.empty, NULL, 0));
    sim_take_memory(64 * MIB);
    OK(gpu_launch(gpu.sleep, NULL, 0));
}

static OWN_FRAME void leak_one_step(void)
{
    CUevent event;
    allocate(MIB);
    OK(cuEventCreate(&event, 0));
}

// Arguments: whether it leaks, and the library's handles that it makes at the start.
SCENARIO(training)
{
    struct gpu gpu = gpu_start();
    int (*create)(CUdeviceptr *) = dlsym(dlopen("libcublas.so", RTLD_NOW), "cublasCreate_v2");
    for (long i = 0; i < number_in(arguments[1]); i++)
        OK(create(&(CUdeviceptr){0}));
    CUdeviceptr epoch[10];
    for (int step = 0; step < 200; step++) {
        CUdeviceptr scratch = allocate((size_t)(1 + step * 7 % 5) * MIB);
        epoch[step % 10] = allocate(1000);
        for (int i = 0; step % 10 == 9 && i < 10; i++)
            OK(cuMemFree_v2(epoch[i]));
        if (number_in(arguments[0]))
            leak_one_step();
        OK(gpu_launch(gpu.empty, NULL, 0) || cuMemFree_v2(scratch));
        sleep_ms(3);
    }
    OK(cuModuleUnload(gpu.module));
}

// The writer cannot store anything meanwhile, so the ledger's history overflows.
SCENARIO(churns_while_unwritable)
{
    start();
    struct rlimit limit;
    OK(getrlimit(RLIMIT_FSIZE, &limit) ||
       setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, limit.rlim_max}));
    for (long i = 0; i < 200000; i++) {
        CUdeviceptr pointer = allocate(8);
        if (i % 1000)
            OK(cuMemFree_v2(pointer));
    }
    OK(setrlimit(RLIMIT_FSIZE, &limit));
}

SCENARIO(stack_occasions)
{
    struct gpu gpu = gpu_start();
    allocate(5);
    SHOW(cuDeviceGet(NULL, 0));
    for (int i = 0; i < 100; i++)
        OK(gpu_launch(gpu.empty, NULL, 0));
    OK(gpu_launch(gpu.sleep, NULL, 50000000) || cuStreamSynchronize(NULL));
}

SCENARIO(leaks_then_forks)
{
    start();
    CUdeviceptr pointer = allocate(111);
    if (fork() == 0)
        exit(cuMemFree_v2(pointer) != NOT_INITIALIZED);
    int status;
    EXPECT(wait(&status) > 0 && status == 0);
}

SCENARIO(leaks_and_runs_on)
{
    start();
    allocate(222);
    EXPECT(getchar() == EOF);
}
