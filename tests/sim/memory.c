// Copies and fills. Every device address must lie inside a live allocation.
#include "sim.h"

#include <string.h>
#include <unistd.h>

static bool is_allocated(CUdeviceptr address, size_t size)
{
    LOCKED();
    const struct allocation *found = sim_allocation_holding(address);
    return found && size <= found->size - (address - found->address);
}

static int memory_type(CUdeviceptr address)
{
    LOCKED();
    const struct allocation *found = sim_allocation_holding(address);
    return !found ? 0 : (found->device == ON_HOST ? MEMORY_HOST : MEMORY_DEVICE);
}

static _Atomic unsigned transfer_us;

void sim_slow_transfers(unsigned microseconds)
{
    transfer_us = microseconds;
}

static void run_copy(const struct operation *operation)
{
    if (transfer_us)
        usleep(transfer_us);
    memmove(operation->target, operation->source, operation->size);
}

static int copy(void *target, const void *source, size_t size, CUdeviceptr device_side,
                CUstream stream)
{
    REQUIRE(target && source && is_allocated(device_side, size), INVALID_VALUE);
    return sim_enqueue(sim_stream(stream, false),
                       (struct operation){run_copy, .target = target, .source = source,
                                          .size = size, .type = NODE_COPY});
}

int cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t size, CUstream stream)
{
    ENTER(cuMemcpyHtoDAsync_v2, NEEDS_CONTEXT);
    return copy(as_pointer(target), source, size, target, stream);
}

int cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t size, CUstream stream)
{
    ENTER(cuMemcpyDtoHAsync_v2, NEEDS_CONTEXT);
    return copy(target, as_pointer(source), size, source, stream);
}

int cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t size)
{
    ENTER(cuMemcpyHtoD_v2, NEEDS_CONTEXT);
    PASS_ON(copy(as_pointer(target), source, size, target, NULL));
    return sim_wait_for_stream(sim_stream(NULL, false));
}

int cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t size)
{
    ENTER(cuMemcpyDtoH_v2, NEEDS_CONTEXT);
    PASS_ON(copy(target, as_pointer(source), size, source, NULL));
    return sim_wait_for_stream(sim_stream(NULL, false));
}

static char *row_of(const struct copy_side *side, size_t row)
{
    char *base = side->type == MEMORY_HOST ? side->host : as_pointer(side->device);
    return base + (side->y + row) * side->pitch + side->x;
}

int cuMemcpy2D_v2(const struct copy_2d *copy_2d)
{
    ENTER(cuMemcpy2D_v2, NEEDS_CONTEXT);
    REQUIRE(copy_2d, INVALID_VALUE);
    for (size_t row = 0; row < copy_2d->height; row++) {
        char *target = row_of(&copy_2d->target, row);
        char *source = row_of(&copy_2d->source, row);
        char *device_side = memory_type((uintptr_t)target) ? target : source;
        PASS_ON(copy(target, source, copy_2d->width, (uintptr_t)device_side, NULL));
    }
    return sim_wait_for_stream(sim_stream(NULL, false));
}

static void run_fill(const struct operation *operation)
{
    if (transfer_us)
        usleep(transfer_us);
    memset(operation->target, (int)(uintptr_t)operation->source, operation->size);
}

int cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream)
{
    ENTER(cuMemsetD8Async, NEEDS_CONTEXT);
    REQUIRE(is_allocated(target, size), INVALID_VALUE);
    return sim_enqueue(sim_stream(stream, false),
                       (struct operation){run_fill, .target = as_pointer(target),
                                          .source = as_pointer(value), .size = size,
                                          .type = NODE_FILL});
}

// As the manual has it, a copy between two places on the host waits even here.
int cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream)
{
    ENTER(cuMemcpyAsync, NEEDS_CONTEXT);
    bool is_to_host = memory_type(target) != MEMORY_DEVICE;
    PASS_ON(copy(as_pointer(target), as_pointer(source), size,
                 memory_type(target) ? target : source, stream));
    return is_to_host && memory_type(source) != MEMORY_DEVICE
               ? sim_wait_for_stream(sim_stream(stream, false))
               : SUCCESS;
}

// Ends a synchronous call on the default stream that waits only for some kinds of memory.
static int wait_if_needed(CUdeviceptr target)
{
    pthread_mutex_t *held = sim_take_lock();
    const struct allocation *found = sim_allocation_holding(target);
    bool waits = found->device == ON_HOST || found->kind == MANAGED || found->synchronizes ||
                 (sim_current_context()->flags & CONTEXT_SYNC_MEMOPS);
    sim_unlock(&held);
    return waits ? sim_wait_for_stream(sim_stream(NULL, false)) : SUCCESS;
}

int cuMemsetD8_v2(CUdeviceptr target, unsigned char value, size_t size)
{
    ENTER(cuMemsetD8_v2, NEEDS_CONTEXT);
    PASS_ON(cuMemsetD8Async(target, value, size, NULL));
    return wait_if_needed(target);
}

int cuMemcpyDtoD_v2(CUdeviceptr target, CUdeviceptr source, size_t size)
{
    ENTER(cuMemcpyDtoD_v2, NEEDS_CONTEXT);
    PASS_ON(copy(as_pointer(target), as_pointer(source), size, target, NULL));
    return wait_if_needed(target);
}

int cuPointerSetAttribute(const unsigned *value, int attribute, CUdeviceptr pointer)
{
    ENTER(cuPointerSetAttribute, NEEDS_INIT);
    LOCKED();
    struct allocation *found = sim_allocation_holding(pointer);
    REQUIRE(value && found && attribute == POINTER_SYNC_MEMOPS, INVALID_VALUE);
    found->synchronizes = *value;
    return SUCCESS;
}

// Every answer is 0 for what the driver never allocated.
int cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
                           CUdeviceptr pointer)
{
    const int type = 2, is_managed = 8;
    ENTER(cuPointerGetAttributes, NEEDS_INIT);
    REQUIRE(count == 1, NOT_SUPPORTED);
    int attribute = attributes[0], *value = values[0];
    REQUIRE(attribute == type || attribute == is_managed || attribute == POINTER_SYNC_MEMOPS,
            NOT_SUPPORTED);
    *value = memory_type(pointer);
    LOCKED();
    const struct allocation *found = sim_allocation_holding(pointer);
    if (found && attribute != type)
        *value = attribute == is_managed ? found->kind == MANAGED : found->synchronizes;
    return SUCCESS;
}

static struct volume_side side_of(const void *address)
{
    if (memory_type((uintptr_t)address) == MEMORY_DEVICE)
        return (struct volume_side){.type = MEMORY_DEVICE, .device = (uintptr_t)address};
    return (struct volume_side){.type = MEMORY_HOST, .host = address};
}

int cuGraphMemcpyNodeGetParams(CUgraphNode node, struct copy_3d *params)
{
    ENTER(cuGraphMemcpyNodeGetParams, NEEDS_INIT);
    REQUIRE(node->work.type == NODE_COPY, INVALID_VALUE);
    *params = (struct copy_3d){side_of(node->work.source), side_of(node->work.target),
                               node->work.size, 1, 1};
    return SUCCESS;
}

int cuGraphMemsetNodeGetParams(CUgraphNode node, struct fill_node *params)
{
    ENTER(cuGraphMemsetNodeGetParams, NEEDS_INIT);
    REQUIRE(node->work.type == NODE_FILL, INVALID_VALUE);
    *params = (struct fill_node){(uintptr_t)node->work.target,
                                 0,
                                 (unsigned)(uintptr_t)node->work.source,
                                 1,
                                 node->work.size,
                                 1};
    return SUCCESS;
}
