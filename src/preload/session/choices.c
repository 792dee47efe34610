#include "preload/session/choices.h"

enum {
    MOST_OPTIONS = 64,
    // Two full logs, and every other option.
    MOST_ROOM = 2 * POINTEE_MAX_TEXT + 768
};

struct copying {
    const struct finished_call *call;
    const struct api_param *param;
    size_t count;                   // Of options.
    uint8_t index, choice, element; // For the next pointee.
    uint8_t *at, *end;
};

static size_t element_room(const struct api_type *type)
{
    return sizeof(struct pointee) +
           (api_is_text(type) ? POINTEE_MAX_TEXT : round_up(type->size, 8));
}

size_t choices_max_size(const struct api_param *param)
{
    size_t size = 0;
    for (size_t i = 0; i < param->type->count; i++) {
        const struct api_choice *choice = &param->type->choices[i];
        size += element_room(choice->type) * (choice->form == API_LIST ? POINTEE_MAX_ELEMENTS : 1);
    }
    return min_u64(size, MOST_ROOM);
}

static uint64_t read_for_option(const struct copying *copying, struct api_place place,
                                size_t option, uint64_t fallback)
{
    place.offset += (uint16_t)(option * place.size);
    return place_read(copying->call, place, fallback);
}

// The last option with this selector, or their count.
static size_t find_option(const struct copying *copying, uint32_t selector)
{
    for (size_t option = copying->count; option-- > 0;)
        if (read_for_option(copying, copying->param->selector, option, UINT64_MAX) == selector)
            return option;
    return copying->count;
}

static uint64_t list_length(const struct copying *copying, const struct api_choice *choice,
                            size_t option)
{
    const struct api_param *param = copying->param;
    if (!choice->counter)
        return read_for_option(copying, param->capacity, option, 0) / choice->type->size;
    size_t counter = find_option(copying, choice->counter);
    return counter < copying->count ? (uint32_t)read_for_option(copying, param->address, counter, 0)
                                    : 0;
}

// Only an output of a call that succeeded is sure to have been touched by the driver.
static void put(struct copying *copying, const struct api_type *type, uint64_t address,
                uint64_t text_limit)
{
    size_t room = (size_t)(copying->end - copying->at);
    if (room < sizeof(struct pointee) + round_up(type->size, 8))
        return;
    struct pointee *out = (struct pointee *)copying->at;
    *out = (struct pointee){copying->index, .choice = copying->choice, .element = copying->element};
    bool is_vouched_for = copying->param->passing == API_OUT;
    text_limit = min_u64(min_u64(text_limit, POINTEE_MAX_TEXT), room - sizeof *out);
    if (type->kind == API_TEXT)
        pointees_copy_text(address, text_limit, is_vouched_for, out);
    else if (!peek_is_readable(address, type->size, is_vouched_for && out->element <= 1))
        out->is_unreadable = true;
    else if (type->kind == API_TEXT_POINTER)
        pointees_copy_text(load_integer(as_pointer(address), type->size), text_limit, false, out);
    else
        memcpy(out->bytes, as_pointer(address), out->size = type->size);
    copying->at += sizeof *out + round_up(out->size, 8);
}

static void copy_option(struct copying *copying, const struct api_choice *choice, size_t option)
{
    uint64_t word = read_for_option(copying, copying->param->address, option, 0);
    if (choice->form == API_WORD) {
        put(copying, choice->type, (uintptr_t)&word, 0);
        return;
    }
    uint64_t length = choice->form == API_LIST ? list_length(copying, choice, option) : 1;
    if (word && (choice->form == API_ONE || choice->type->kind == API_TEXT)) {
        put(copying, choice->type, word, length);
        return;
    }
    for (size_t i = 0; word && i < min_u64(length, POINTEE_MAX_ELEMENTS); i++) {
        copying->element = (uint8_t)(i + 1);
        put(copying, choice->type, word + i * choice->type->size, POINTEE_MAX_TEXT);
    }
}

size_t choices_copy(const struct finished_call *call, size_t index, uint8_t *out)
{
    const struct api_param *param = &call->function->params[index];
    struct copying copying = {call,
                              param,
                              min_u64(place_read(call, param->length, 1), MOST_OPTIONS),
                              .index = (uint8_t)index,
                              .at = out,
                              .end = out + choices_max_size(param)};
    bool has_values = !param->length.size || call->words[param->address.param];
    if (!has_values || (param->passing == API_OUT && !call->succeeded))
        return 0;
    for (size_t option = 0; option < copying.count; option++) {
        uint64_t selector = read_for_option(&copying, param->selector, option, UINT64_MAX);
        for (uint8_t i = 0; i < param->type->count; i++) {
            const struct api_choice *choice = &param->type->choices[i];
            if (choice->selector != selector || find_option(&copying, choice->selector) != option)
                continue;
            copying.choice = i;
            copying.element = 0;
            copy_option(&copying, choice, option);
        }
    }
    return (size_t)(copying.at - out);
}
