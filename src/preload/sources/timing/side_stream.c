#include "preload/sources/timing/side_stream.h"

#include "preload/driver/driver.h"

// The attributes that order kernels. The other known ones concern one kernel alone: its shape,
// caches, memory and priority.
enum launch_attribute {
    PROGRAMMATIC_SERIALIZATION = 6,
    PROGRAMMATIC_EVENT = 7,
    LAUNCH_COMPLETION_EVENT = 12,
    NEWEST_ATTRIBUTE = 18
};

enum {
    MOST_ATTRIBUTES = 64,
    VALUE_OFFSET = 8
};

static bool orders_kernels(const uint8_t *attribute)
{
    uint64_t id = load_integer(attribute, sizeof(uint32_t));
    if (id == PROGRAMMATIC_SERIALIZATION)
        return load_integer(attribute + VALUE_OFFSET, sizeof(int)) != 0;
    return id == PROGRAMMATIC_EVENT || id == LAUNCH_COMPLETION_EVENT || id > NEWEST_ATTRIBUTE;
}

bool launch_asks_for_overlap(const struct finished_call *call)
{
    const struct api_function *function = call->function;
    if (!function->kernel.size || function->param_count == function->arity)
        return false;
    const struct api_param *list = &function->params[function->arity];
    uint64_t count = min_u64(place_read(call, list->length, 0), MOST_ATTRIBUTES);
    uint64_t address = count ? place_read(call, list->address, 0) : 0;
    if (!peek_is_readable(address, count * list->type->size, false))
        return false;
    for (uint64_t i = 0; i < count; i++)
        if (orders_kernels(as_pointer(address + i * list->type->size)))
            return true;
    return false;
}

static bool create(struct side_stream *side)
{
    if (DRIVER(cuEventCreate, &side->marker, EVENT_WITHOUT_TIME) != CUDA_SUCCESS)
        return false;
    if (DRIVER(cuStreamCreate, &side->handle, NON_BLOCKING_STREAM) == CUDA_SUCCESS)
        return true;
    DRIVER(cuEventDestroy_v2, side->marker);
    return false;
}

// Another thread may have given the stream one meanwhile.
bool side_stream_create_for(struct operation *operation)
{
    struct side_stream fresh = {0};
    if (!create(&fresh))
        return false;
    gpu_lock();
    struct stream *stream = operation->stream;
    if (!stream->side.handle)
        stream->side = fresh;
    else if (stream->context)
        buffer_append(&stream->context->spare_sides, &fresh, sizeof fresh);
    operation->side = stream->side;
    gpu_unlock();
    return true;
}

bool operation_record_event(const struct operation *operation, uint64_t event)
{
    struct side_stream side = operation->side;
    if (!side.handle)
        return DRIVER(cuEventRecord, event, operation->stream_handle) == CUDA_SUCCESS;
    return DRIVER(cuEventRecord, side.marker, operation->stream_handle) == CUDA_SUCCESS &&
           DRIVER(cuStreamWaitEvent, side.handle, side.marker, 0) == CUDA_SUCCESS &&
           DRIVER(cuEventRecord, event, side.handle) == CUDA_SUCCESS;
}
