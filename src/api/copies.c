#include "api/copies.h"

bool copy_is_behind_pointers(const struct api_copy *copy)
{
    return copy->batch.size || copy->width.behind || copy->height.behind || copy->depth.behind ||
           copy->source_type.behind || copy->target_type.behind;
}

static uint64_t batch_bytes(const struct finished_call *call, const struct api_copy *copy)
{
    uint64_t count = place_read(call, copy->batch, 0);
    const size_t *sizes = as_pointer(call->words[copy->width.param]);
    uint64_t bytes = 0;
    for (uint64_t i = 0; sizes && i < count; i++)
        bytes += sizes[i];
    return bytes;
}

struct copy_summary copy_summarise(const struct finished_call *call)
{
    const struct api_copy *copy = call->function->copy;
    struct copy_summary summary = {
        .bytes = UNKNOWN_BYTES,
        .source = (uint32_t)place_read(call, copy->source_type, copy->source),
        .target = (uint32_t)place_read(call, copy->target_type, copy->target),
    };
    if (copy->width.size && copy->batch.size)
        summary.bytes = batch_bytes(call, copy);
    else if (copy->width.size)
        summary.bytes = place_read(call, copy->width, 0) * place_read(call, copy->height, 1) *
                        place_read(call, copy->depth, 1) * max_u64(1, copy->element_size);
    return summary;
}
