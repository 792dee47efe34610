// The reference for the GPU tests: CUPTI's own count of what ran. The driver loads it through
// CUDA_INJECTION64_PATH, and it writes cupti-PID.json in KERNEL_COUNTER_FOLDER, and beside it
// cupti-PID.tsv with each kernel's time and name, and cupti-PID.nodes with those in graphs.
#include <cupti.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 8 << 20
};

static _Atomic unsigned long kernels, graph_kernels, lost, other_ns;
static pid_t owner;
static FILE *times, *nodes;

static FILE *create(const char *extension)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/cupti-%d.%s", getenv("KERNEL_COUNTER_FOLDER"), owner,
             extension);
    return fopen(path, "w");
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = aligned_alloc(8, BUFFER_SIZE);
    *size = BUFFER_SIZE;
    *max_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t used)
{
    (void)size;
    for (CUpti_Activity *record = NULL;
         cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
        if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
            other_ns +=
                ((CUpti_ActivityMemcpy5 *)record)->end - ((CUpti_ActivityMemcpy5 *)record)->start;
        if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET)
            other_ns +=
                ((CUpti_ActivityMemset4 *)record)->end - ((CUpti_ActivityMemset4 *)record)->start;
        if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            continue;
        const CUpti_ActivityKernel9 *kernel = (CUpti_ActivityKernel9 *)record;
        unsigned long ns = kernel->end - kernel->start;
        fprintf(times, "%lu\t%s\n", ns, kernel->name);
        if (kernel->graphId)
            fprintf(nodes, "%lu\t%s\n", ns, kernel->name);
        ++*(kernel->graphId ? &graph_kernels : &kernels);
    }
    size_t dropped = 0;
    cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
    lost += dropped;
    fflush(times);
    fflush(nodes);
    free(buffer);
}

static void write_counts(void)
{
    if (getpid() != owner)
        return;
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    FILE *file = create("json");
    if (!file)
        return;
    fprintf(file, "{\"kernels\": %lu, \"graph_kernels\": %lu, \"lost\": %lu, \"other_ns\": %lu}\n",
            kernels, graph_kernels, lost, other_ns);
    fclose(file);
}

// Those so far.
unsigned long count_kernels(void);
unsigned long count_kernels(void)
{
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return kernels + graph_kernels;
}

static void ignore_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const void *details)
{
    (void)data, (void)domain, (void)id, (void)details;
}

int InitializeInjection(void);
int InitializeInjection(void)
{
    owner = getpid();
    atexit(write_counts);
    times = create("tsv");
    nodes = create("nodes");
    // Like any profiler, it takes CUPTI for itself.
    CUpti_SubscriberHandle subscriber;
    return times && nodes && cuptiSubscribe(&subscriber, ignore_callback, NULL) == CUPTI_SUCCESS &&
           cuptiActivityRegisterCallbacks(give_buffer, take_buffer) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS;
}
