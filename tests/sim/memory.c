// Allocations, copies and fills. Every device address must lie inside a live allocation.
#include "sim.h"

#include <stdlib.h>
#include <string.h>

struct allocation {
    struct allocation *next;
    const struct context *context;
    size_t size;
    bool is_host;
    _Alignas(16) char bytes[];
};

static struct allocation *allocations;
static size_t used[DEVICE_COUNT];

static int allocate(void **pointer, size_t size, bool is_host)
{
    REQUIRE(size > 0, INVALID_VALUE);
    LOCKED();
    PASS_ON(sim_check_unsafe_call());
    struct context *context = sim_current_context();
    REQUIRE(size <= DEVICE_MEMORY - used[context->device], OUT_OF_MEMORY);
    struct allocation *allocation = calloc(1, sizeof *allocation + size);
    REQUIRE(allocation, OUT_OF_MEMORY);
    *allocation = (struct allocation){allocations, context, size, is_host};
    allocations = allocation;
    used[context->device] += is_host ? 0 : size;
    *pointer = allocation->bytes;
    return SUCCESS;
}

static void unlink_allocation(struct allocation **link)
{
    struct allocation *allocation = *link;
    used[allocation->context->device] -= allocation->is_host ? 0 : allocation->size;
    *link = allocation->next;
    free(allocation);
}

static int release(const void *pointer, bool is_host)
{
    LOCKED();
    for (struct allocation **link = &allocations; *link; link = &(*link)->next) {
        if ((*link)->bytes == pointer && (*link)->is_host == is_host) {
            unlink_allocation(link);
            return SUCCESS;
        }
    }
    return INVALID_VALUE;
}

void sim_free_memory_of(const struct context *context)
{
    for (struct allocation **link = &allocations; *link;) {
        if ((*link)->context == context)
            unlink_allocation(link);
        else
            link = &(*link)->next;
    }
}

static bool is_allocated(CUdeviceptr address, size_t size)
{
    LOCKED();
    for (const struct allocation *at = allocations; at; at = at->next)
        if (size <= at->size && address - (uintptr_t)at->bytes <= at->size - size)
            return true;
    return false;
}

int cuMemAlloc_v2(CUdeviceptr *pointer, size_t size)
{
    ENTER(cuMemAlloc_v2, NEEDS_CONTEXT);
    REQUIRE(pointer, INVALID_VALUE);
    void *bytes = NULL;
    PASS_ON(allocate(&bytes, size, false));
    *pointer = (uintptr_t)bytes;
    return SUCCESS;
}

int cuMemFree_v2(CUdeviceptr pointer)
{
    ENTER(cuMemFree_v2, NEEDS_CONTEXT);
    return release(as_pointer(pointer), false);
}

int cuMemHostAlloc(void **pointer, size_t size, unsigned flags)
{
    ENTER(cuMemHostAlloc, NEEDS_CONTEXT);
    REQUIRE(pointer && flags < 8, INVALID_VALUE);
    return allocate(pointer, size, true);
}

int cuMemFreeHost(void *pointer)
{
    ENTER(cuMemFreeHost, NEEDS_CONTEXT);
    return release(pointer, true);
}

int cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(cuMemGetInfo_v2, NEEDS_CONTEXT);
    REQUIRE(available && total, INVALID_VALUE);
    LOCKED();
    *total = DEVICE_MEMORY;
    *available = DEVICE_MEMORY - used[sim_current_context()->device];
    return SUCCESS;
}

static void run_copy(const struct operation *operation)
{
    memmove(operation->target, operation->source, operation->size);
}

static int copy(void *target, const void *source, size_t size, CUdeviceptr device_side,
                CUstream stream)
{
    REQUIRE(target && source && is_allocated(device_side, size), INVALID_VALUE);
    return sim_enqueue(
        sim_stream(stream, false),
        (struct operation){run_copy, .target = target, .source = source, .size = size});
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
        char *device_side = copy_2d->target.type == MEMORY_HOST ? source : target;
        PASS_ON(copy(target, source, copy_2d->width, (uintptr_t)device_side, NULL));
    }
    return sim_wait_for_stream(sim_stream(NULL, false));
}

static void run_fill(const struct operation *operation)
{
    memset(operation->target, (int)(uintptr_t)operation->source, operation->size);
}

int cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream)
{
    ENTER(cuMemsetD8Async, NEEDS_CONTEXT);
    REQUIRE(is_allocated(target, size), INVALID_VALUE);
    return sim_enqueue(sim_stream(stream, false),
                       (struct operation){run_fill, .target = as_pointer(target),
                                          .source = as_pointer(value), .size = size});
}

// The one attribute here is the kind of memory, which is 0 for what the driver never allocated.
int cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
                           CUdeviceptr pointer)
{
    const int memory_type = 2;
    ENTER(cuPointerGetAttributes, NEEDS_INIT);
    REQUIRE(count == 1 && attributes[0] == memory_type, NOT_SUPPORTED);
    LOCKED();
    *(int *)values[0] = 0;
    for (const struct allocation *at = allocations; at; at = at->next)
        if (pointer - (uintptr_t)at->bytes < at->size)
            *(int *)values[0] = at->is_host ? MEMORY_HOST : MEMORY_DEVICE;
    return SUCCESS;
}
