// A program for each finding. A second argument gives its "healthy" twin, or adds a second thread:
// a "bystander" that waits on its own idle stream, or one that keeps a "second_device" busy.
#include "scenario.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#define MS UINT64_C(1000000)
enum {
    STEPS = 30,
    BATCH_BYTES = 4 << 20,
    MANY_BLOCKS = 64
};

static struct gpu gpu;
static CUstream stream;
static CUdeviceptr memory;
static void *pinned;

static void work_on(CUstream where, uint64_t ns, unsigned blocks)
{
    OK(cuLaunchKernel(gpu.sleep, blocks, 1, 1, 32, 1, 1, 0, where, (void *[]){&ns}, NULL));
}

static void work(uint64_t ns)
{
    work_on(stream, ns, MANY_BLOCKS);
}

static OWN_FRAME void sync_in_loop(bool is_healthy)
{
    for (int i = 0; i < 40; i++) {
        work(is_healthy ? MS / 2 : 0);
        if (!is_healthy)
            OK(cuMemcpyDtoHAsync_v2(pinned, memory, 4, stream) || cuStreamSynchronize(stream));
    }
}

static OWN_FRAME void slow_input(bool is_healthy)
{
    sleep_ms(is_healthy ? 0 : 10);
    OK(cuMemcpyHtoDAsync_v2(memory, pinned, 1 << 17, stream));
    work(2 * MS);
}

static OWN_FRAME void host_pause(bool is_healthy)
{
    sleep_ms(is_healthy ? 0 : 10);
    work(2 * MS);
}

static OWN_FRAME void pageable_copy(bool is_healthy)
{
    static char pageable[BATCH_BYTES];
    OK(cuMemcpyHtoDAsync_v2(memory, is_healthy ? pinned : pageable, BATCH_BYTES, stream));
}

static OWN_FRAME void small_copies(bool is_healthy)
{
    for (int i = 0; i < (is_healthy ? 1 : 100); i++)
        OK(cuMemcpyHtoDAsync_v2(memory, pinned, is_healthy ? 6400 : 64, stream));
    work(0);
}

static OWN_FRAME void allocation_churn(bool is_healthy)
{
    OK(cuStreamSynchronize(stream));
    for (int i = 0; i < 50 && !is_healthy; i++)
        OK(cuMemFree_v2(memory) || cuMemAlloc_v2(&memory, BATCH_BYTES));
    work(0);
}

static OWN_FRAME void launch_bound(bool is_healthy)
{
    for (int i = 0; i < 50; i++) {
        for (double until_ns = own_time_ns() + 20000; own_time_ns() < until_ns;)
            continue;
        if (is_healthy)
            work(MS / 2);
        else
            OK(cuLaunchKernel(gpu.empty, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    }
}

static OWN_FRAME void legacy_stream(bool is_healthy)
{
    static CUstream pair[2];
    for (size_t i = 0; i < 2; i++) {
        OK(!pair[i] && cuStreamCreate(&pair[i], is_healthy ? STREAM_NON_BLOCKING : 0));
        work_on(pair[i], 5 * MS, MANY_BLOCKS);
        OK(cuMemsetD8Async(memory, 0, 4, NULL));
    }
}

static OWN_FRAME void repeated_compilation(bool is_healthy)
{
    static CUmodule module;
    static CUfunction function;
    if (!is_healthy || !module) {
        sleep_ms(3);
        OK(cuModuleLoadData(&module, ".entry again"));
    }
    OK(cuModuleGetFunction(&function, module, "again"));
    work(MS);
}

static OWN_FRAME void busy_polling(bool is_healthy)
{
    work(5 * MS);
    while (cuStreamQuery(stream) != 0)
        if (is_healthy)
            sleep_ms(1);
}

static void write_log(void *is_healthy)
{
    if (!is_healthy)
        sleep_ms(10);
}

static OWN_FRAME void long_callback(bool is_healthy)
{
    work(is_healthy ? 20 * MS : MS);
    OK(cuLaunchHostFunc(stream, write_log, is_healthy ? &gpu : NULL));
}

static OWN_FRAME void small_grid(bool is_healthy)
{
    work_on(stream, 2 * MS, is_healthy ? MANY_BLOCKS : 2);
}

// The simulated driver lets any kernel whose name starts with "sleep" take its time.
static CUfunction kernel_named(const char *name)
{
    char source[128];
    CUmodule module;
    CUfunction function;
    snprintf(source, sizeof source, ".entry %s", name);
    OK(cuModuleLoadData(&module, source) || cuModuleGetFunction(&function, module, name));
    return function;
}

#define WORK_AS(name, ns)                                                                          \
    do {                                                                                           \
        static CUfunction function;                                                                \
        function = function ?: kernel_named(name);                                                 \
        OK(cuLaunchKernel(function, MANY_BLOCKS, 1, 1, 32, 1, 1, 0, stream,                        \
                          (void *[]){&(uint64_t){ns}}, NULL));                                     \
    } while (0)

static OWN_FRAME void unaligned_matmul(bool is_healthy)
{
    WORK_AS(is_healthy ? "sleep_cutlass_bf16_s16816gemm_nn_align8"
                       : "sleep_cutlass_bf16_s1688gemm_nn_align1",
            5 * MS);
}

static OWN_FRAME void fp32_matmul(bool is_healthy)
{
    WORK_AS(is_healthy ? "sleep_xmma_gemm_f32f32_tf32f32_f32_nn"
                       : "sleep_xmma_gemm_f32f32_f32f32_f32_nn",
            5 * MS);
}

static OWN_FRAME void dominant_kernel(bool is_healthy)
{
    WORK_AS("sleep_first", MS);
    WORK_AS("sleep_second", is_healthy ? MS : 30 * MS);
    WORK_AS("sleep_third", MS);
}

static OWN_FRAME void failed_calls(bool is_healthy)
{
    CUfunction function;
    EXPECT(cuModuleGetFunction(&function, gpu.module, "optional") != 0);
    EXPECT((cuMemsetD8Async(is_healthy ? memory : 8, 0, 4, stream) == 0) == is_healthy);
}

static OWN_FRAME void growing_memory(bool is_healthy)
{
    CUdeviceptr more;
    OK(cuMemAlloc_v2(&more, 1 << 20) || (is_healthy && cuMemFree_v2(more)));
    work(0);
    sleep_ms(8);
}

static void start(void)
{
    gpu = gpu_start();
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING) || cuMemAlloc_v2(&memory, BATCH_BYTES));
    OK(cuMemHostAlloc(&pinned, BATCH_BYTES, 0));
}

static atomic_bool is_over;

static void *stand_by(void *unused)
{
    CUstream own;
    CUevent event;
    OK(cuCtxSetCurrent(gpu.context) || cuStreamCreate(&own, STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, 0) || cuEventRecord(event, own));
    while (!is_over) {
        OK(cuStreamSynchronize(own) || cuStreamQuery(own) || cuEventSynchronize(event));
        usleep(100);
    }
    return unused;
}

// It loads the same kernels, uses the legacy stream, and waits, but always has more work queued.
static void *use_second_device(void *unused)
{
    CUcontext context;
    CUmodule module;
    CUfunction sleep_there;
    CUevent events[4];
    OK(cuCtxCreate_v2(&context, 0, 1) || cuModuleLoadData(&module, ".entry sleep"));
    OK(cuModuleGetFunction(&sleep_there, module, "sleep"));
    for (size_t i = 0; i < 4; i++)
        OK(cuEventCreate(&events[i], 0));
    for (size_t i = 0; !is_over; i++) {
        uint64_t ns = 20 * MS;
        OK(cuEventSynchronize(events[i % 4]));
        OK(cuLaunchKernel(sleep_there, MANY_BLOCKS, 1, 1, 64, 1, 1, 0, NULL, (void *[]){&ns},
                          NULL));
        OK(cuEventRecord(events[i % 4], NULL));
    }
    OK(cuCtxSynchronize());
    return unused;
}

SCENARIO(fault)
{
    // clang-format off
#define FAULT(name) {#name, name}
    // clang-format on
    static const struct {
        const char *name;
        void (*step)(bool);
    } faults[] = {FAULT(sync_in_loop),  FAULT(slow_input),     FAULT(host_pause),
                  FAULT(pageable_copy), FAULT(small_copies),   FAULT(allocation_churn),
                  FAULT(launch_bound),  FAULT(legacy_stream),  FAULT(repeated_compilation),
                  FAULT(busy_polling),  FAULT(long_callback),  FAULT(small_grid),
                  FAULT(failed_calls),  FAULT(growing_memory), FAULT(unaligned_matmul),
                  FAULT(fp32_matmul),   FAULT(dominant_kernel)};
    start();
    const char *variant = arguments[1] ?: "";
    pthread_t other;
    bool has_other = variant[0] == 'b' || variant[0] == 's';
    OK(has_other &&
       pthread_create(&other, NULL, variant[0] == 'b' ? stand_by : use_second_device, NULL));
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        for (int step = 0; step < STEPS && strcmp(faults[i].name, arguments[0]) == 0; step++)
            faults[i].step(variant[0] == 'h');
    OK(cuCtxSynchronize());
    is_over = true;
    OK(has_other && pthread_join(other, NULL));
    sleep_ms(20);
}

// The next call after the fault is one that programs expect to fail.
SCENARIO(fault_in_getter)
{
    size_t free_bytes, all_bytes;
    start();
    OK(cuLaunchKernel(gpu.trap, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    for (int tries = 0; tries < 1000 && cuMemGetInfo_v2(&free_bytes, &all_bytes) == 0; tries++)
        sleep_ms(5);
}

// Arguments: the steps, each one's milliseconds on the device, the milliseconds in a collective,
// and "ranges" to mark them. The seventh step also pauses on the host.
SCENARIO(steps)
{
    CUmodule module;
    CUfunction collective;
    start();
    OK(cuModuleLoadData(&module, ".entry ncclDevKernel_AllReduce"));
    OK(cuModuleGetFunction(&collective, module, "ncclDevKernel_AllReduce"));
    for (long step = 1; step <= number_in(arguments[0]); step++) {
        char name[32];
        snprintf(name, sizeof name, "iteration %ld", step);
        if (arguments[3])
            nvtx_push(name);
        OK(cuMemcpyHtoDAsync_v2(memory, pinned, 1024, stream));
        sleep_ms(step == 7 ? 300 : 0);
        for (int layer = 0; layer < 6; layer++)
            OK(cuLaunchKernel(gpu.empty, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
        work(MS * (uint64_t)number_in(arguments[1]));
        OK(gpu_launch(collective, stream, MS * (uint64_t)number_in(arguments[2])));
        OK(cuStreamSynchronize(stream) || cuMemAlloc_v2(&(CUdeviceptr){0}, 100));
        if (arguments[3])
            nvtx_pop();
    }
    sleep_ms(20);
}

// The device waits 200 ms for the host, for a callback, and for another device.
SCENARIO(idles)
{
    CUcontext other;
    CUevent event;
    CUmodule module;
    CUfunction sleep_there;
    start();
    work(MS);
    sleep_ms(200);
    nvtx_push("late");
    work(MS);
    nvtx_pop();
    for (int i = 0; i < 20; i++)
        OK(cuLaunchHostFunc(stream, write_log, NULL));
    work(MS);
    OK(cuStreamSynchronize(stream) || cuCtxCreate_v2(&other, 0, 1) || cuEventCreate(&event, 0));
    OK(cuModuleLoadData(&module, ".entry sleep") ||
       cuModuleGetFunction(&sleep_there, module, "sleep"));
    OK(gpu_launch(sleep_there, NULL, 200 * MS) || cuEventRecord(event, NULL));
    OK(cuCtxSetCurrent(gpu.context) || cuStreamWaitEvent(stream, event, 0));
    work(MS);
    OK(cuStreamSynchronize(stream));
    sleep_ms(50);
}
