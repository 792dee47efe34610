#include "record/pointees.h"

#include "record/choices.h"

size_t pointees_max_size(const struct api_function *function)
{
    size_t size = function->copy ? sizeof(struct copy_summary) : 0;
    for (size_t i = 0; i < function->param_count; i++) {
        const struct api_param *param = &function->params[i];
        size_t elements = api_is_array(param) ? POINTEE_MAX_ELEMENTS : 1;
        size_t bytes = api_is_text(param->type) ? POINTEE_MAX_TEXT : elements * param->type->size;
        if (param->type->kind == API_CHOICES)
            size += choices_max_size(param);
        else if (param->passing != API_VALUE)
            size += sizeof(struct pointee) + round_up(bytes, 8);
    }
    return size;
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

struct copy_summary pointees_summarise_copy(const struct finished_call *call)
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

void pointees_copy_text(uint64_t address, size_t limit, bool is_vouched_for, struct pointee *out)
{
    size_t length = 0;
    for (bool is_ended = false; !is_ended && length < limit; is_vouched_for = false) {
        size_t piece = min_u64(limit - length, PEEK_PAGE - (address + length) % PEEK_PAGE);
        if (!peek_is_readable(address + length, piece, is_vouched_for)) {
            out->is_unreadable = length == 0;
            break;
        }
        size_t found = strnlen(as_pointer(address + length), piece);
        memcpy(out->bytes + length, as_pointer(address + length), found);
        length += found;
        is_ended = found < piece;
    }
    if (length == POINTEE_MAX_TEXT)
        memset(out->bytes + length - 3, '.', 3);
    out->size = (uint16_t)length;
}

// False if there is nothing to show.
static bool copy_pointee(const struct finished_call *call, size_t index, struct pointee *out)
{
    const struct api_param *param = &call->function->params[index];
    uint64_t address =
        index < call->function->arity ? call->words[index] : place_read(call, param->address, 0);
    if (!address || (param->passing == API_OUT && !call->succeeded))
        return false;
    int64_t length = 1;
    if (api_is_array(param))
        length =
            (int32_t)min_u64(place_read(call, param->length, 0), INT32_MAX) + param->extra_length;
    if (length <= 0)
        return false;

    *out = (struct pointee){.param = (uint8_t)index};
    bool is_vouched_for = call->succeeded || param->passing == API_COPIED;
    if (param->type->kind == API_TEXT) {
        size_t limit = api_is_array(param) ? (size_t)length : POINTEE_MAX_TEXT;
        pointees_copy_text(address, min_u64(limit, POINTEE_MAX_TEXT), is_vouched_for, out);
        return true;
    }
    size_t size = min_u64((uint64_t)length, POINTEE_MAX_ELEMENTS) * param->type->size;
    if (!peek_is_readable(address, size, is_vouched_for)) {
        out->is_unreadable = true;
    } else if (param->type->kind == API_TEXT_POINTER) {
        pointees_copy_text(load_integer(as_pointer(address), size), POINTEE_MAX_TEXT, true, out);
    } else {
        memcpy(out->bytes, as_pointer(address), size);
        out->size = (uint16_t)size;
    }
    return true;
}

uint16_t pointees_find(const struct api_function *function)
{
    uint16_t params = 0;
    for (size_t i = 0; i < function->param_count; i++)
        params |= (uint16_t)((function->params[i].passing != API_VALUE) << i);
    return params;
}

HOT_CODE size_t pointees_copy(const struct finished_call *call, unsigned params,
                              struct record *record)
{
    uint8_t *at = (uint8_t *)record->payload;
    if (call->function->copy && call->succeeded) {
        *(struct copy_summary *)at = pointees_summarise_copy(call);
        at += sizeof(struct copy_summary);
        record->flags |= RECORD_HAS_COPY;
    }
    for (; params; params &= params - 1) {
        size_t i = (size_t)__builtin_ctz(params);
        struct pointee *pointee = (struct pointee *)at;
        const struct api_param *param = &call->function->params[i];

        if (param->type->kind == API_CHOICES)
            at += choices_copy(call, i, at);
        else if (copy_pointee(call, i, pointee))
            at += sizeof *pointee + round_up(pointee->size, 8);
    }
    return (size_t)(at - (uint8_t *)record->payload);
}
