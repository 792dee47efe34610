#include "preload/session/pointees.h"

#include "preload/session/choices.h"

static bool has_copy_summary(const struct api_function *function)
{
    return function->copy && copy_is_behind_pointers(function->copy);
}

size_t pointees_max_size(const struct api_function *function)
{
    size_t size = has_copy_summary(function) ? sizeof(struct copy_summary) : 0;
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

uint8_t pointees_lone_output_size(const struct api_function *function)
{
    if (pointees_find(function) != 1 || function->copy)
        return 0;
    const struct api_param *param = &function->params[0];
    const struct api_type *type = param->type;
    bool is_plain = param->passing == API_OUT && !api_is_array(param) && !api_is_text(type) &&
                    type->kind != API_CHOICES;
    return is_plain && (type->size == 4 || type->size == 8) ? (uint8_t)type->size : 0;
}

HOT_CODE size_t pointees_copy(const struct finished_call *call, unsigned params,
                              struct record *record)
{
    uint8_t *at = (uint8_t *)record->payload;
    if (has_copy_summary(call->function) && call->succeeded) {
        *(struct copy_summary *)at = copy_summarise(call);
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
