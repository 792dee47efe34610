// Copies and fills. Every device address must lie inside a live allocation.
#include "sim.h"

#include <string.h>

static bool is_allocated(CUdeviceptr address, size_t size)
{
    LOCKED();
    const struct allocation *found = sim_allocation_holding(address);
    return found && size <= found->size - (address - found->address);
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
    const struct allocation *found = sim_allocation_holding(pointer);
    *(int *)values[0] = !found ? 0 : (found->device == ON_HOST ? MEMORY_HOST : MEMORY_DEVICE);
    return SUCCESS;
}
