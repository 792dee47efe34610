// The reference for the GPU tests: CUPTI's own count of what ran. The driver loads it through
// CUDA_INJECTION64_PATH, and it writes cupti-PID.json in KERNEL_COUNTER_FOLDER.
#include <cupti.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 8 << 20
};

static _Atomic unsigned long kernels, graph_kernels, lost;
static pid_t owner;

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
        if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            continue;
        if (((CUpti_ActivityKernel9 *)record)->graphId)
            graph_kernels++;
        else
            kernels++;
    }
    size_t dropped = 0;
    cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
    lost += dropped;
    free(buffer);
}

static void write_counts(void)
{
    if (getpid() != owner)
        return;
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    char path[4096];
    snprintf(path, sizeof path, "%s/cupti-%d.json", getenv("KERNEL_COUNTER_FOLDER"), owner);
    FILE *file = fopen(path, "w");
    if (!file)
        return;
    fprintf(file, "{\"kernels\": %lu, \"graph_kernels\": %lu, \"lost\": %lu}\n", kernels,
            graph_kernels, lost);
    fclose(file);
}

int InitializeInjection(void);
int InitializeInjection(void)
{
    owner = getpid();
    atexit(write_counts);
    return cuptiActivityRegisterCallbacks(give_buffer, take_buffer) == CUPTI_SUCCESS &&
           cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS;
}
