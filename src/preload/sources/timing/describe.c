#include "preload/sources/timing/describe.h"

#include "preload/driver/driver.h"
#include "preload/sources/graphs/graphs.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/places/shapes.h"

#include <stdlib.h>

enum {
    ATTRIBUTE_SHARED_BYTES = 1,
    ATTRIBUTE_REGISTERS = 4,
    POINTER_MEMORY_TYPE = 2,
    POINTER_SYNC_MEMOPS = 6,
    POINTER_IS_MANAGED = 8,
    CONTEXT_SYNC_MEMOPS = 0x80
};

static bool launches_block(void)
{
    static _Atomic int answer;
    if (!answer) {
        const char *value = getenv("CUDA_LAUNCH_BLOCKING");
        answer = value && value[0] == '1' ? 1 : -1;
    }
    return answer > 0;
}

static void describe_kernel(struct work_record *work, const struct finished_call *call)
{
    const struct api_function *function = call->function;
    uint32_t shape[SHAPE_VALUES];
    shape_read(call, shape);
    uint64_t handle = place_read(call, function->kernel, 0);
    work->name = kernel_name(handle, true);
    memcpy(work->kernel.grid, shape, sizeof work->kernel.grid);
    memcpy(work->kernel.block, shape + 3, sizeof work->kernel.block);
    work->kernel.shared_bytes =
        shape[6] + kernel_attribute(handle, ATTRIBUTE_SHARED_BYTES, work->stream.device);
    work->kernel.registers = kernel_attribute(handle, ATTRIBUTE_REGISTERS, work->stream.device);
}

// One end of a copy or a fill.
struct side {
    uint8_t memory;      // An enum api_memory.
    uint8_t host_memory; // An enum host_memory.
    bool is_managed, always_synchronizes;
};

// Unlike cuPointerGetAttribute, this succeeds for memory that CUDA does not know.
static uint32_t pointer_attribute(uint64_t address, int attribute, uint32_t otherwise)
{
    uint32_t value = 0;
    void *answer = &value;
    return DRIVER(cuPointerGetAttributes, 1, &attribute, &answer, address) == CUDA_SUCCESS
               ? value
               : otherwise;
}

uint8_t memory_at(uint64_t address)
{
    return (uint8_t)(pointer_attribute(address, POINTER_MEMORY_TYPE, API_MEMORY_UNIFIED)
                         ?: API_MEMORY_HOST);
}

static struct side resolve_side(const struct finished_call *call, uint32_t asked,
                                struct api_place host, struct api_place device)
{
    struct side side = {.memory = (uint8_t)asked};
    bool is_synchronous = call->function->blocks;
    uint64_t address = place_read(call, asked == API_MEMORY_HOST ? host : device, 0);
    // What is at a device's address matters only to a call that may wait for it.
    if (!address || asked == API_MEMORY_ARRAY || (asked == API_MEMORY_DEVICE && !is_synchronous))
        return side;
    uint32_t type = pointer_attribute(address, POINTER_MEMORY_TYPE, API_MEMORY_UNIFIED);
    if (is_synchronous && type == API_MEMORY_DEVICE) {
        side.is_managed = pointer_attribute(address, POINTER_IS_MANAGED, false);
        side.always_synchronizes =
            !side.is_managed && pointer_attribute(address, POINTER_SYNC_MEMOPS, false);
    }
    if (type == API_MEMORY_HOST || (type == API_MEMORY_NONE && asked != API_MEMORY_DEVICE)) {
        side.memory = API_MEMORY_HOST;
        side.host_memory = type == API_MEMORY_HOST ? HOST_PINNED : HOST_PAGEABLE;
    } else if (asked == API_MEMORY_UNIFIED) {
        side.memory = (uint8_t)type;
    }
    return side;
}

static bool context_synchronizes(void)
{
    unsigned flags = 0;
    return DRIVER(cuCtxGetFlags, &flags) == CUDA_SUCCESS && (flags & CONTEXT_SYNC_MEMOPS);
}

enum overlap {
    RUNS_AFTER_CALL,
    MAY_RUN_IN_CALL,
    RUNS_IN_CALL
};

// The cases are those of "API synchronization behavior" in the driver's manual.
static enum overlap overlap_of(bool is_synchronous, struct side source, struct side target)
{
    if (target.host_memory &&
        (is_synchronous || source.host_memory || target.host_memory == HOST_PAGEABLE))
        return RUNS_IN_CALL;
    if (is_synchronous && (source.host_memory == HOST_PINNED || source.always_synchronizes ||
                           target.always_synchronizes || context_synchronizes()))
        return RUNS_IN_CALL;
    // Such a call returns once the last of the memory is staged.
    if (source.host_memory == HOST_PAGEABLE)
        return MAY_RUN_IN_CALL;
    // The manuals of different releases disagree on whether managed memory makes a call wait.
    bool is_in_doubt = source.is_managed || target.is_managed ||
                       source.memory == API_MEMORY_UNIFIED || target.memory == API_MEMORY_UNIFIED;
    return (is_synchronous && is_in_doubt) || launches_block() ? MAY_RUN_IN_CALL : RUNS_AFTER_CALL;
}

static void describe_copy(struct operation *operation, const struct finished_call *call)
{
    struct work_record *work = &operation->work;
    const struct api_copy *copy = call->function->copy;
    struct copy_summary asked = work->copy.asked = copy_summarise(call);
    struct side source = resolve_side(call, asked.source, copy->source_host, copy->source_device);
    struct side target = resolve_side(call, asked.target, copy->target_host, copy->target_device);
    work->copy.source = source.memory;
    work->copy.target = target.memory;
    work->copy.host_memory = source.host_memory == HOST_PAGEABLE || !target.host_memory
                                 ? source.host_memory
                                 : target.host_memory;
    enum overlap overlap = overlap_of(call->function->blocks, source, target);
    operation->starts_after_return = overlap == RUNS_AFTER_CALL;
    operation->ends_before_return = overlap == RUNS_IN_CALL;
}

void describe_operation(struct operation *operation, const struct finished_call *call)
{
    struct work_record *work = &operation->work;
    if (call->function->work_name) {
        work->name = names_add(call->function->work_name);
    } else if (work->kind == WORK_KERNEL) {
        describe_kernel(work, call);
        operation->ends_before_return = launches_block();
        operation->starts_after_return = !launches_block();
    } else if (work->kind == WORK_GRAPH) {
        work->graph = graphs_last_launch;
    } else if (work->kind != WORK_EVENT) {
        describe_copy(operation, call);
    }
}
