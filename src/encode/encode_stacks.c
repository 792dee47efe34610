#include "encode/encode_stacks.h"

#include "base/demangle.h"
#include "format/memory_schema.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FUNCTION_MAX = 2048,
    TEXT_NATIVE_FRAMES = 16,
    TEXT_LINES = 40,
    TEXT_LINE_MAX = 200
};

const char *native_function(struct stack_encoder *stacks, frame_id id)
{
    name_id name = (name_id)map_get(&stacks->functions, id);
    if (name)
        return names_text(name);
    const struct frame *frame = interned_bytes(id);
    char symbol[NAME_MAX_LENGTH] = "", room[NAME_MAX_LENGTH], text[FUNCTION_MAX];
    symbols_find(&stacks->symbols, frame->binary, frame->offset, symbol, sizeof symbol);
    snprintf(text, sizeof text, "%.*s", FUNCTION_MAX - 1, demangle(symbol, room, sizeof room));
    name = names_add(text);
    map_put(&stacks->functions, id, name);
    uint32_t count = atomic_load(&stacks->known->count);
    if (count < MAX_NAMED_FRAMES) {
        backing_provide(&stacks->known->each[count], sizeof *stacks->known->each);
        stacks->known->each[count].frame = id;
        stacks->known->each[count].name = name;
        atomic_store(&stacks->known->count, count + 1);
    }
    return names_text(name);
}

void stacks_recall_functions(struct stack_encoder *stacks)
{
    for (size_t i = 0; i < min_u64(atomic_load(&stacks->known->count), MAX_NAMED_FRAMES); i++)
        if (stacks->known->each[i].name)
            map_put(&stacks->functions, stacks->known->each[i].frame, stacks->known->each[i].name);
}

void frame_describe(struct stack_encoder *stacks, frame_id id, char *text, size_t capacity)
{
    const struct frame *frame = interned_bytes(id);
    const struct binary *binary = frame->binary ? interned_bytes(frame->binary) : NULL;
    const char *function = binary ? native_function(stacks, id) : names_text(frame->function);
    if (frame->file)
        snprintf(text, capacity, "%s (%s:%" PRIu32 ")", function, names_text(frame->file),
                 frame->line);
    else if (binary && !*function)
        snprintf(text, capacity, "%s+0x%" PRIx64, basename(names_text(binary->path)),
                 frame->offset);
    else
        snprintf(text, capacity, "%s", function);
}

static bool is_new(struct stack_encoder *stacks, struct packet_writer *packets, arena_id id)
{
    if (!id || map_get(&stacks->defined, id))
        return false;
    packets->packets.failed |= !map_put(&stacks->defined, id, true);
    return true;
}

static void define_binary(struct packet_writer *packets, binary_id id)
{
    const struct binary *binary = interned_bytes(id);
    struct nested_packet packet = ledger_packet_open(packets, LEDGER_BINARY);
    proto_put_varint(packet.out, DEFINITION_ID, id);
    proto_put_text(packet.out, BINARY_PATH, names_text(binary->path));
    proto_put_bytes(packet.out, BINARY_BUILD_ID, binary->build_id, binary->build_id_size);
    proto_put_varint(packet.out, BINARY_FILE_SIZE, binary->file_size);
    proto_put_varint(packet.out, BINARY_MODIFIED, binary->modified_ns);
    nested_packet_close(packets, packet);
}

static void define_frame(struct stack_encoder *stacks, struct packet_writer *packets, frame_id id)
{
    const struct frame *frame = interned_bytes(id);
    if (is_new(stacks, packets, frame->binary))
        define_binary(packets, frame->binary);
    struct nested_packet packet = ledger_packet_open(packets, LEDGER_FRAME);
    proto_put_varint(packet.out, DEFINITION_ID, id);
    proto_put_text(packet.out, FRAME_FUNCTION,
                   frame->binary ? native_function(stacks, id) : names_text(frame->function));
    if (frame->binary) {
        proto_put_varint(packet.out, FRAME_BINARY, frame->binary);
        proto_put_varint(packet.out, FRAME_OFFSET, frame->offset);
    } else if (frame->file) {
        proto_put_text(packet.out, FRAME_FILE, names_text(frame->file));
        proto_put_varint(packet.out, FRAME_LINE, frame->line);
        if (frame->class_name)
            proto_put_text(packet.out, FRAME_CLASS, names_text((name_id)frame->class_name));
    }
    nested_packet_close(packets, packet);
}

void stack_define(struct stack_encoder *stacks, struct packet_writer *packets, stack_id stack)
{
    if (!is_new(stacks, packets, stack))
        return;
    size_t count;
    const frame_id *frames = stack_frames(stack, &count);
    for (size_t i = 0; i < count; i++)
        if (is_new(stacks, packets, frames[i]))
            define_frame(stacks, packets, frames[i]);
    struct nested_packet packet = ledger_packet_open(packets, LEDGER_STACK);
    proto_put_varint(packet.out, DEFINITION_ID, stack);
    size_t list = proto_open(packet.out, STACK_FRAMES);
    for (size_t i = 0; i < count; i++)
        proto_append_varint(packet.out, frames[i]);
    proto_close(packet.out, list);
    nested_packet_close(packets, packet);
}

// A framework's native frames would crowd the Python ones out.
static uint32_t define_text(struct stack_encoder *stacks, struct event_writer *events,
                            stack_id stack)
{
    char text[TEXT_LINES * (TEXT_LINE_MAX + 1)];
    size_t count, length = 0, lines = 0;
    const frame_id *frames = stack_frames(stack, &count);
    for (size_t i = 0; i < count && lines < TEXT_LINES; i++) {
        if (i >= TEXT_NATIVE_FRAMES && ((const struct frame *)interned_bytes(frames[i]))->binary)
            continue;
        if (lines++)
            text[length++] = '\n';
        frame_describe(stacks, frames[i], text + length, TEXT_LINE_MAX);
        length += strlen(text + length);
    }
    return label_define(events, LABEL_VALUE, frames, 1, text, length);
}

// Not Perfetto's own field for a call stack, which versions before 53 report as an error.
void stack_add_to_event(struct stack_encoder *stacks, struct event_writer *events, stack_id stack)
{
    uint32_t text = label_find(events, LABEL_VALUE, interned_bytes(stack), 1)
                        ?: define_text(stacks, events, stack);
    event_add_number(events, KEY_STACK, ARG_LABEL, text);
    event_add_number(events, KEY_STACK_ID, ARG_UNSIGNED, stack);
}
