#include "preload/sources/timing/describe.h"

#include "preload/driver/driver.h"
#include "preload/sources/graphs/graphs.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/places/shapes.h"

#include <stdlib.h>

enum {
    ATTRIBUTE_SHARED_BYTES = 1,
    ATTRIBUTE_REGISTERS = 4,
    POINTER_MEMORY_TYPE = 2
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

// Unlike cuPointerGetAttribute, cuPointerGetAttributes succeeds for memory that CUDA does not know.
static uint8_t resolve_side(struct work_record *work, uint32_t asked, uint64_t address)
{
    int attribute = POINTER_MEMORY_TYPE;
    uint32_t type = 0;
    void *answer = &type;
    if ((asked != API_MEMORY_HOST && asked != API_MEMORY_UNIFIED) || !address ||
        DRIVER(cuPointerGetAttributes, 1, &attribute, &answer, address) != CUDA_SUCCESS)
        return (uint8_t)asked;
    if (type != API_MEMORY_HOST && type != API_MEMORY_NONE)
        return (uint8_t)(asked == API_MEMORY_HOST ? asked : type);
    if (work->copy.host_memory != HOST_PAGEABLE)
        work->copy.host_memory = type == API_MEMORY_HOST ? HOST_PINNED : HOST_PAGEABLE;
    return API_MEMORY_HOST;
}

static void describe_copy(struct work_record *work, const struct finished_call *call)
{
    const struct api_copy *copy = call->function->copy;
    struct copy_summary asked = work->copy.asked = copy_summarise(call);
    work->copy.source = resolve_side(work, asked.source, place_read(call, copy->source_address, 0));
    work->copy.target = resolve_side(work, asked.target, place_read(call, copy->target_address, 0));
}

void describe_operation(struct operation *operation, const struct finished_call *call)
{
    struct work_record *work = &operation->work;
    bool is_asynchronous = call->function->stream.size != 0;
    if (call->function->work_name) {
        work->name = names_add(call->function->work_name);
    } else if (work->kind == WORK_KERNEL) {
        describe_kernel(work, call);
        operation->ends_before_return = launches_block();
        operation->starts_after_return = !launches_block();
    } else if (work->kind == WORK_GRAPH) {
        work->name = graphs_nodes_of(call->words[0]);
    } else if (work->kind != WORK_EVENT) {
        describe_copy(work, call);
        bool is_pageable = work->copy.host_memory == HOST_PAGEABLE;
        operation->ends_before_return =
            work->copy.target == API_MEMORY_HOST && (is_pageable || !is_asynchronous);
        operation->starts_after_return =
            !launches_block() && !is_pageable && (is_asynchronous || !work->copy.host_memory);
    }
}
