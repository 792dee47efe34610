#include "encode/encode_params.h"

#include "encode/encode_args.h"
#include "format/memory_schema.h"

#include <stdio.h>

enum part {
    PART_VALUE,
    PART_ALLOCATION,
    PART_BASE,
    PART_SIZE,
    PARTS
};

static uint32_t key_for(struct event_writer *events, const struct pointee *pointee, enum part part)
{
    static const char *const endings[PARTS] = {"", ".allocation", ".base", ".size"};
    static const char owners[UINT8_MAX + 1];
    unsigned word = part == PART_VALUE ? 0 : pointee->choice;
    uint32_t label = label_find(events, LABEL_KEY, &owners[pointee->element], word * PARTS + part);
    if (label)
        return label;
    char offset[16] = "", key[64];
    if (word)
        snprintf(offset, sizeof offset, "+%u", 8 * (word - 1));
    snprintf(key, sizeof key, "param[%d]%s%s", pointee->element, offset, endings[part]);
    return label_define(events, LABEL_KEY, &owners[pointee->element], word * PARTS + part, key,
                        strlen(key));
}

// The driver knows each parameter's size, but not its type.
static void add_value(struct event_writer *events, const struct pointee *pointee)
{
    uint32_t key = key_for(events, pointee, PART_VALUE);
    size_t size = pointee->size;
    if (pointee->is_unreadable) {
        event_add(events, key, ARG_LABEL, label_for(events, LABEL_VALUE, "(unreadable)"));
    } else if (size <= sizeof(uint64_t) && !(size & (size - 1))) {
        uint64_t value = load_integer(pointee->bytes, size);
        event_add(events, key, value > UINT32_MAX ? ARG_ADDRESS : ARG_UNSIGNED, value);
    } else {
        encode_hexadecimal(events, key, (struct bytes){pointee->bytes, size}, pointee->choice);
    }
}

static bool is_in_library(struct stack_encoder *stacks, frame_id id)
{
    const struct frame *frame = interned_bytes(id);
    if (frame->file)
        return strstr(names_text(frame->file), "-packages/") ||
               strstr(names_text(frame->file), "/lib/python");
    const char *function = frame->binary ? native_function(stacks, id) : "";
    return !*function || strncmp(function, "cuda", strlen("cuda")) == 0 ||
           strstr(function, "cudart");
}

// The innermost Python frame outside libraries, or else the innermost native one.
static frame_id telling_frame(struct stack_encoder *stacks, stack_id stack)
{
    size_t count = 0;
    const frame_id *frames = stack ? stack_frames(stack, &count) : NULL;
    frame_id native = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_in_library(stacks, frames[i]))
            continue;
        if (((const struct frame *)interned_bytes(frames[i]))->file)
            return frames[i];
        native = native ?: frames[i];
    }
    return native;
}

static uint32_t name_allocation(struct event_writer *events, struct stack_encoder *stacks,
                                const struct pointer_target *target)
{
    const unsigned first_variant = 16;
    const char *kind = kind_name(target->kind);
    const void *owner = target->stack ? interned_bytes(target->stack) : kind;
    uint32_t label = label_find(events, LABEL_VALUE, owner, first_variant + target->kind);
    if (label)
        return label;
    char place[400] = "", text[512];
    frame_id frame = telling_frame(stacks, target->stack);
    if (frame)
        frame_describe(stacks, frame, place, sizeof place);
    snprintf(text, sizeof text, "%s memory%s%s", kind, frame ? " from " : "", place);
    return label_define(events, LABEL_VALUE, owner, first_variant + target->kind, text,
                        strlen(text));
}

void encode_kernel_param(struct event_writer *events, struct stack_encoder *stacks,
                         const struct pointee *pointee)
{
    const struct pointer_target *target = (const struct pointer_target *)pointee->bytes;
    if (pointee->param == POINTEE_OF_KERNEL) {
        add_value(events, pointee);
    } else if (pointee->param == POINTEE_OF_CUT) {
        event_add_number(events, "params_cut", ARG_BOOL, true);
    } else {
        event_add(events, key_for(events, pointee, PART_ALLOCATION), ARG_LABEL,
                  name_allocation(events, stacks, target));
        event_add(events, key_for(events, pointee, PART_BASE), ARG_ADDRESS, target->base);
        event_add(events, key_for(events, pointee, PART_SIZE), ARG_UNSIGNED, target->size);
    }
}
