// Memory that outlives its context: pools, graphs' allocations and virtual memory.
#include "sim.h"

// Ranges that nothing reads or writes, and that are never reused.
static CUdeviceptr new_range(size_t size)
{
    static _Atomic CUdeviceptr next = UINT64_C(1) << 56;
    return atomic_fetch_add(&next, size);
}

static int device_of(const struct memory_properties *properties)
{
    return properties->location_type == LOCATION_DEVICE ? properties->location_id : ON_HOST;
}

int cuMemPoolCreate(uint64_t *pool, const struct memory_properties *properties)
{
    ENTER(cuMemPoolCreate, NEEDS_INIT);
    LOCKED();
    return sim_allocate((struct allocation){.kind = OTHER_HANDLE, .device = device_of(properties)},
                        pool);
}

int cuMemGetDefaultMemPool(uint64_t *pool, const int location[2], int type)
{
    ENTER(cuMemGetDefaultMemPool, NEEDS_INIT);
    return cuMemPoolCreate(pool, &(struct memory_properties){type, .location_type = location[0],
                                                             .location_id = location[1]});
}

int cuMemGetMemPool(uint64_t *pool, const int location[2], int type)
{
    ENTER(cuMemGetMemPool, NEEDS_INIT);
    return cuMemGetDefaultMemPool(pool, location, type);
}

static int add_node(struct stream *stream, enum node_type type, CUdeviceptr address, size_t size)
{
    sim_capture(stream,
                (struct operation){.target = as_pointer(address), .size = size, .type = type});
    return SUCCESS;
}

int cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t size, uint64_t pool, CUstream handle)
{
    ENTER(cuMemAllocFromPoolAsync, NEEDS_CONTEXT);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    LOCKED();
    if (stream->capture)
        return add_node(stream, NODE_ALLOCATES, *pointer = new_range(size), size);
    const struct allocation *owner = pool ? sim_allocation_at(pool, OTHER_HANDLE) : NULL;
    int device = owner ? owner->device : stream->object.context->device;
    return sim_allocate(
        (struct allocation){.kind = POOLED, .device = device, .size = size, .charged = size},
        pointer);
}

int cuMemAllocAsync(CUdeviceptr *pointer, size_t size, CUstream stream)
{
    ENTER(cuMemAllocAsync, NEEDS_CONTEXT);
    return cuMemAllocFromPoolAsync(pointer, size, 0, stream);
}

int cuMemFreeAsync(CUdeviceptr pointer, CUstream handle)
{
    ENTER(cuMemFreeAsync, NEEDS_CONTEXT);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    {
        LOCKED();
        if (stream->capture)
            return add_node(stream, NODE_FREES, pointer, 0);
    }
    return sim_release(pointer, PLAIN | POOLED);
}

int sim_run_memory_node(const struct operation *node)
{
    CUdeviceptr address = (uintptr_t)node->target;
    if (node->type == NODE_FREES)
        return sim_release(address, POOLED);
    LOCKED();
    REQUIRE(!sim_allocation_at(address, POOLED), INVALID_VALUE);
    return sim_allocate(
        (struct allocation){
            .kind = POOLED, .address = address, .size = node->size, .charged = node->size},
        &address);
}

int cuGraphMemAllocNodeGetParams(CUgraphNode node, struct allocation_node *params)
{
    ENTER(cuGraphMemAllocNodeGetParams, NEEDS_INIT);
    *params = (struct allocation_node){.pool.location_type = LOCATION_DEVICE,
                                       .size = node->work.size,
                                       .address = (uintptr_t)node->work.target};
    return SUCCESS;
}

int cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *pointer)
{
    ENTER(cuGraphMemFreeNodeGetParams, NEEDS_INIT);
    *pointer = (uintptr_t)node->work.target;
    return SUCCESS;
}

int cuMemAddressReserve(CUdeviceptr *pointer, size_t size, size_t alignment, CUdeviceptr hint,
                        uint64_t flags)
{
    ENTER(cuMemAddressReserve, NEEDS_INIT);
    REQUIRE(size && !alignment && !hint && !flags, INVALID_VALUE);
    LOCKED();
    return sim_allocate(
        (struct allocation){.kind = RESERVATION, .address = new_range(size), .size = size},
        pointer);
}

int cuMemAddressFree(CUdeviceptr pointer, size_t size)
{
    ENTER(cuMemAddressFree, NEEDS_INIT);
    return size ? sim_release(pointer, RESERVATION) : INVALID_VALUE;
}

int cuMemCreate(uint64_t *handle, size_t size, const struct memory_properties *properties,
                uint64_t flags)
{
    ENTER(cuMemCreate, NEEDS_INIT);
    REQUIRE(size && !flags, INVALID_VALUE);
    LOCKED();
    return sim_allocate(
        (struct allocation){.kind = PHYSICAL, .device = device_of(properties), .charged = size},
        handle);
}

int cuMemImportFromShareableHandle(uint64_t *handle, void *shared, int type)
{
    ENTER(cuMemImportFromShareableHandle, NEEDS_INIT);
    REQUIRE(shared && type, INVALID_VALUE);
    LOCKED();
    return sim_allocate((struct allocation){.kind = PHYSICAL}, handle);
}

int cuMemMap(CUdeviceptr pointer, size_t size, size_t offset, uint64_t handle, uint64_t flags)
{
    ENTER(cuMemMap, NEEDS_INIT);
    LOCKED();
    struct allocation *physical = sim_allocation_at(handle, PHYSICAL);
    REQUIRE(physical && !offset && !flags && !sim_allocation_at(pointer, MAPPING), INVALID_VALUE);
    physical->references++;
    return sim_allocate((struct allocation){.kind = MAPPING,
                                            .device = physical->device,
                                            .physical = physical,
                                            .address = pointer,
                                            .size = size},
                        &pointer);
}

// As on a real driver, the range may have gaps, or no mapping at all.
int cuMemUnmap(CUdeviceptr pointer, size_t size)
{
    ENTER(cuMemUnmap, NEEDS_INIT);
    LOCKED();
    for (struct allocation *at = sim_allocations; at;) {
        if (at->kind != MAPPING || at->address - pointer >= size) {
            at = at->next;
            continue;
        }
        sim_drop_reference(at->physical);
        sim_drop_reference(at);
        at = sim_allocations;
    }
    return SUCCESS;
}

int cuMemRetainAllocationHandle(uint64_t *handle, CUdeviceptr pointer)
{
    ENTER(cuMemRetainAllocationHandle, NEEDS_INIT);
    LOCKED();
    const struct allocation *mapping = sim_allocation_holding(pointer);
    REQUIRE(mapping && mapping->physical, INVALID_VALUE);
    mapping->physical->references++;
    *handle = mapping->physical->address;
    return SUCCESS;
}
