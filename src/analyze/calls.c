#include "analyze/calls.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_HELD_BYTES (64 * MIB)

struct call_stack {
    struct trace_track track;
    unsigned depth;
    struct buffer fields; // The open calls' begin events, end to end.
    struct {
        uint64_t start_ns;
        size_t offset;
    } open[TRACE_MAX_CALL_DEPTH];
};

static struct call_stack *stack_of(struct call_reader *reader, uint32_t sequence)
{
    while (BUFFER_COUNT(&reader->stacks, struct call_stack) <= sequence) {
        if (!buffer_push(&reader->stacks, sizeof(struct call_stack))) {
            packet_reader_fail(&reader->events.packets, "cannot be read: out of memory");
            return NULL;
        }
    }
    return &BUFFER_ITEMS(&reader->stacks, struct call_stack)[sequence];
}

static bool push_call(struct call_reader *reader, struct call_stack *stack,
                      const struct trace_event *event)
{
    struct packet_reader *packets = &reader->events.packets;
    if (stack->depth == TRACE_MAX_CALL_DEPTH)
        return packet_reader_damaged(packets, "calls are nested over the limit of 16 deep");
    stack->track = *event->track;
    stack->open[stack->depth].start_ns = event->time_ns;
    stack->open[stack->depth++].offset = stack->fields.size;
    reader->held_bytes -= stack->fields.capacity;
    buffer_append(&stack->fields, event->fields.data, event->fields.size);
    reader->held_bytes += stack->fields.capacity;
    if (stack->fields.failed || reader->held_bytes > MAX_HELD_BYTES)
        return packet_reader_damaged(packets, "its open calls are over the limit of 64 MiB");
    return true;
}

static void name_item(struct call_reader *reader, struct item *item)
{
    item->name = event_label(&reader->events, item->sequence, item->begin_fields, EVENT_NAME);
    item->category =
        event_label(&reader->events, item->sequence, item->begin_fields, EVENT_CATEGORY);
}

static void pop_call(struct call_reader *reader, struct call_stack *stack,
                     const struct trace_event *end, struct item *item)
{
    size_t offset = stack->open[--stack->depth].offset;
    uint64_t start_ns = stack->open[stack->depth].start_ns;
    *item = (struct item){
        .kind = ITEM_CALL,
        .track = end->track,
        .start_ns = start_ns,
        .duration_ns = max_u64(end->time_ns, start_ns) - start_ns,
        .sequence = end->sequence,
        .begin_fields = {stack->fields.data + offset, stack->fields.size - offset},
        .end_fields = end->fields,
    };
    stack->fields.size = offset;
    name_item(reader, item);
}

static bool next_unfinished(struct call_reader *reader, struct item *item)
{
    size_t count = BUFFER_COUNT(&reader->stacks, struct call_stack);
    for (; reader->stacks_emptied < count; reader->stacks_emptied++) {
        struct trace_event end = {.sequence = (uint32_t)reader->stacks_emptied,
                                  .time_ns = reader->last_ns};
        struct call_stack *stack = stack_of(reader, end.sequence);
        if (stack->depth > 0) {
            end.track = &stack->track;
            pop_call(reader, stack, &end, item);
            return true;
        }
    }
    return false;
}

bool call_reader_next(struct call_reader *reader, struct item *item)
{
    struct packet_reader *packets = &reader->events.packets;
    for (struct trace_event event; event_reader_next(&reader->events, &event);) {
        reader->last_ns = max_u64(reader->last_ns, event.time_ns);
        if (event.type == EVENT_INSTANT) {
            *item = (struct item){ITEM_NOTE, .track = event.track, .start_ns = event.time_ns,
                                  .sequence = event.sequence, .begin_fields = event.fields};
            name_item(reader, item);
            if (strcmp(item->category, NOTE_CATEGORY) == 0)
                return true;
            continue;
        }
        struct call_stack *stack = stack_of(reader, event.sequence);
        if (!stack || (event.type == EVENT_BEGIN && !push_call(reader, stack, &event)))
            return false;
        if (event.type != EVENT_END)
            continue;
        if (stack->depth == 0)
            return packet_reader_damaged(packets, "a call ends that never began");
        pop_call(reader, stack, &event, item);
        return packets->state != READ_FAILED;
    }
    return packets->state != READ_FAILED && next_unfinished(reader, item);
}

void call_reader_close(struct call_reader *reader)
{
    for (size_t i = 0; i < BUFFER_COUNT(&reader->stacks, struct call_stack); i++)
        buffer_free(&BUFFER_ITEMS(&reader->stacks, struct call_stack)[i].fields);
    buffer_free(&reader->stacks);
    event_reader_close(&reader->events);
}

bool item_next_arg(struct call_reader *reader, struct item *rest, struct trace_arg *arg)
{
    return event_next_arg(&reader->events, rest->sequence, &rest->begin_fields, arg) ||
           event_next_arg(&reader->events, rest->sequence, &rest->end_fields, arg);
}

static void take_result(struct outcome *outcome, const struct trace_arg *arg)
{
    if (arg->type == ARG_LABEL)
        memcpy(outcome->result, arg->text, min_u64(arg->length, sizeof outcome->result - 1));
    else
        snprintf(outcome->result, sizeof outcome->result, "%" PRIu64, arg->value);
    outcome->has_returned = true;
    outcome->is_success = strcmp(outcome->result, "CUDA_SUCCESS") == 0;
    outcome->is_error =
        !outcome->is_success && strcmp(outcome->result, "CUDA_ERROR_NOT_READY") != 0;
}

static void take_note_arg(struct outcome *outcome, const struct trace_arg *arg, const char *label)
{
    if (strcmp(arg->key, KEY_CALL) == 0)
        outcome->call = label;
    else if (strcmp(arg->key, KEY_CATEGORY) == 0)
        outcome->category = label;
    else if (strcmp(arg->key, KEY_COUNT) == 0)
        outcome->count = arg->value;
    else if (strcmp(arg->key, KEY_ERRORS) == 0)
        outcome->errors = arg->value;
}

struct outcome item_outcome(struct call_reader *reader, const struct item *item)
{
    struct outcome outcome = {
        .kernel = "", .direction = "", .call = item->name, .category = item->category};
    struct bytes fields = item->kind == ITEM_CALL ? item->end_fields : item->begin_fields;
    for (struct trace_arg arg; event_next_arg(&reader->events, item->sequence, &fields, &arg);) {
        const char *label = arg.type == ARG_LABEL ? arg.text : "";
        if (strcmp(arg.key, KEY_RESULT) == 0)
            take_result(&outcome, &arg);
        else if (strcmp(arg.key, KEY_KERNEL) == 0)
            outcome.kernel = label;
        else if (strcmp(arg.key, KEY_CAPTURED) == 0)
            outcome.is_captured = arg.value != 0;
        else if (strcmp(arg.key, KEY_BYTES) == 0)
            outcome.bytes = arg.value;
        else if (strcmp(arg.key, KEY_DIRECTION) == 0)
            outcome.direction = label;
        else if (item->kind == ITEM_NOTE)
            take_note_arg(&outcome, &arg, label);
    }
    return outcome;
}
