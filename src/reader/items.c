#include "reader/items.h"

#define MAX_HELD_BYTES (256 * MIB)

enum {
    MAX_STACKS = 1 << 20
};

struct open_slice {
    uint64_t start_ns;
    uint32_t sequence;
    size_t offset;
};

struct call_stack {
    struct trace_track track; // As of this many descriptors.
    uint64_t descriptors;
    struct buffer open;
    struct buffer fields; // The open slices' begin events, end to end.
};

static struct call_stack *stack_at(const struct item_reader *reader, size_t position)
{
    return &BUFFER_ITEMS(&reader->stacks, struct call_stack)[position];
}

// Threads come and go but reuse sequences, so a sequence's stack serves them all.
static uint64_t stack_key(const struct trace_event *event)
{
    return event->names_its_track ? ~event->track->uuid : event->sequence;
}

static ALWAYS_INLINE struct call_stack *stack_of(struct item_reader *reader,
                                                 const struct trace_event *event)
{
    uint64_t position = map_get(&reader->stack_positions, stack_key(event));
    if (LIKELY(position))
        return stack_at(reader, position - 1);
    size_t count = BUFFER_COUNT(&reader->stacks, struct call_stack);
    buffer_pop(&reader->spare_stacks, &position, sizeof position);
    if (!position && count < MAX_STACKS && buffer_push(&reader->stacks, sizeof(struct call_stack)))
        position = count + 1;
    if (position && map_put(&reader->stack_positions, stack_key(event), position))
        return stack_at(reader, position - 1);
    packet_reader_damaged(&reader->events.packets,
                          "it has more tracks with open slices than the limit");
    return NULL;
}

// Streams come and go too, each with a track of its own.
static void give_back(struct item_reader *reader, const struct trace_event *event)
{
    uint64_t position = map_get(&reader->stack_positions, stack_key(event));
    map_remove(&reader->stack_positions, stack_key(event));
    buffer_append(&reader->spare_stacks, &position, sizeof position);
}

static unsigned depth_of(const struct call_stack *stack)
{
    return (unsigned)BUFFER_COUNT(&stack->open, struct open_slice);
}

static ALWAYS_INLINE bool push_slice(struct item_reader *reader, struct call_stack *stack,
                                     const struct trace_event *event)
{
    struct packet_reader *packets = &reader->events.packets;
    if (depth_of(stack) == TRACE_MAX_DEPTH)
        return packet_reader_damaged(packets, "slices are nested over the limit of 64 deep");
    if (UNLIKELY(stack->track.uuid != event->track->uuid ||
                 stack->descriptors != reader->events.descriptors)) {
        stack->track = *event->track;
        stack->descriptors = reader->events.descriptors;
    }
    reader->held_bytes -= stack->fields.capacity;
    struct open_slice *slice = buffer_push(&stack->open, sizeof *slice);
    if (slice)
        *slice = (struct open_slice){event->time_ns, event->sequence, stack->fields.size};
    buffer_append(&stack->fields, event->fields.data, event->fields.size);
    reader->held_bytes += stack->fields.capacity;
    if (stack->open.failed || stack->fields.failed || reader->held_bytes > MAX_HELD_BYTES)
        return packet_reader_damaged(packets, "its open slices are over the limit of 256 MiB");
    return true;
}

static inline bool is_word(const char *text, const char *word)
{
    return text[0] == word[0] && strcmp(text, word) == 0;
}

// Returns a range's name, which is in its event and has no terminator.
static ALWAYS_INLINE struct bytes classify(struct item *item)
{
    struct event_title title = event_title(item->labels, item->sequence, item->begin_fields);
    const char *category = item->category = title.category;
    item->name = title.name;
    if (category[0] == 'g' && strncmp(category, "gpu_", strlen("gpu_")) == 0)
        item->kind = ITEM_WORK;
    else if (is_word(category, CATEGORY_CALLBACK))
        item->kind = ITEM_CALLBACK;
    else if (is_word(category, CATEGORY_NVTX))
        item->kind = ITEM_RANGE;
    return title.inline_name;
}

static ALWAYS_INLINE void name_item(struct item_reader *reader, struct item *item)
{
    struct bytes name = classify(item);
    if (LIKELY(item->kind != ITEM_RANGE))
        return;
    size_t length = min_u64(name.size, sizeof reader->range_name - 1);
    if (length)
        memcpy(reader->range_name, name.data, length);
    reader->range_name[length] = '\0';
    item->name = reader->range_name;
}

static ALWAYS_INLINE void pop_slice(struct item_reader *reader, struct call_stack *stack,
                                    const struct trace_event *end, struct item *item)
{
    stack->open.size -= sizeof(struct open_slice);
    struct open_slice slice = BUFFER_ITEMS(&stack->open, struct open_slice)[depth_of(stack)];
    // Field by field: clearing the whole first, as an initializer does, takes longer than all this.
    item->kind = ITEM_CALL;
    item->track = end->track;
    item->start_ns = slice.start_ns;
    item->duration_ns = max_u64(end->time_ns, slice.start_ns) - slice.start_ns;
    item->sequence = slice.sequence;
    item->depth = depth_of(stack);
    item->is_unfinished = false;
    item->begin_fields =
        (struct bytes){stack->fields.data + slice.offset, stack->fields.size - slice.offset};
    item->end_fields = end->fields;
    item->labels = &reader->events;
    stack->fields.size = slice.offset;
    name_item(reader, item);
}

static bool next_unfinished(struct item_reader *reader, struct item *item)
{
    size_t count = BUFFER_COUNT(&reader->stacks, struct call_stack);
    for (; reader->stacks_emptied < count; reader->stacks_emptied++) {
        struct call_stack *stack = stack_at(reader, reader->stacks_emptied);
        if (depth_of(stack) > 0) {
            pop_slice(reader, stack,
                      &(struct trace_event){.time_ns = reader->last_ns, .track = &stack->track},
                      item);
            item->is_unfinished = true;
            return true;
        }
    }
    return false;
}

static struct item unnamed_item(struct event_reader *reader, const struct trace_event *event)
{
    return (struct item){ITEM_NOTE,
                         .track = event->track,
                         .start_ns = event->time_ns,
                         .sequence = event->sequence,
                         .begin_fields = event->fields,
                         .labels = reader};
}

struct item item_of_event(struct event_reader *reader, const struct trace_event *event)
{
    struct item item = unnamed_item(reader, event);
    classify(&item);
    return item;
}

static struct item item_of(struct item_reader *reader, const struct trace_event *event)
{
    struct item item = unnamed_item(&reader->events, event);
    name_item(reader, &item);
    return item;
}

// The note is made to span the time from the run's start to that of this segment.
static void take_process_note(struct item_reader *reader, struct item *note)
{
    uint64_t segment = 0, start_ns = note->start_ns;
    struct item rest = *note;
    for (struct trace_arg arg; item_next_arg(&rest, &arg);) {
        segment = strcmp(arg.key, "segment") == 0 ? arg.value : segment;
        start_ns = strcmp(arg.key, KEY_START) == 0 ? min_u64(arg.value, start_ns) : start_ns;
    }
    struct run_position before = reader->position;
    reader->position = (struct run_position){note->track->uuid, segment};
    reader->is_in_repeat =
        before.run == note->track->uuid && before.segment && segment > before.segment;
    reader->skips_segments |= reader->is_in_repeat && segment > before.segment + 1;
    note->duration_ns = note->start_ns - start_ns;
    note->start_ns = start_ns;
}

// False for one that repeats an earlier segment.
static bool admit_note(struct item_reader *reader, struct item *note)
{
    if (item_starts_process(note))
        take_process_note(reader, note);
    else if (strcmp(note->name, NOTE_SEGMENT) == 0)
        reader->is_in_repeat = false;
    return !reader->is_in_repeat;
}

// The one argument of such an end is last, and is a bool, which spares most events a closer look.
static ALWAYS_INLINE bool may_go_on(struct bytes end)
{
    static const uint8_t is_true[] = {ARG_BOOL << 3, true};
    return end.size >= sizeof is_true &&
           memcmp(end.data + end.size - sizeof is_true, is_true, sizeof is_true) == 0;
}

bool slice_goes_on(struct event_reader *reader, const struct trace_event *end)
{
    struct bytes fields = end->fields;
    struct trace_arg first;
    return may_go_on(fields) && event_next_arg(reader, end->sequence, &fields, &first) &&
           first.type == ARG_BOOL && first.known == IS_CONTINUES;
}

bool note_counts_calls(const struct item *note)
{
    static const char *const titles[] = {NOTE_FOLDED, NOTE_DROPPED, NOTE_UNRECORDED, NOTE_EARLIER};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        if (strcmp(note->name, titles[i]) == 0)
            return true;
    return false;
}

// What one process left unfinished must come before the next begins, so that one's note waits.
static bool ends_process(struct item_reader *reader, const struct trace_event *event)
{
    if (!reader->last_ns || event->track->uuid == reader->position.run ||
        strcmp(event_title(&reader->events, event->sequence, event->fields).name, NOTE_PROCESS) !=
            0)
        return false;
    reader->waiting = *event;
    return true;
}

static ALWAYS_INLINE bool next_event(struct item_reader *reader, struct trace_event *event)
{
    if (LIKELY(!reader->waiting.type))
        return event_reader_next(&reader->events, event);
    *event = reader->waiting;
    reader->waiting.type = reader->last_ns = reader->stacks_emptied = 0;
    return true;
}

bool item_reader_next(struct item_reader *reader, struct item *item)
{
    struct packet_reader *packets = &reader->events.packets;
    if (UNLIKELY(reader->waiting.type) && next_unfinished(reader, item))
        return true;
    for (struct trace_event event; next_event(reader, &event);) {
        if (UNLIKELY(event.type == EVENT_INSTANT && ends_process(reader, &event)) &&
            next_unfinished(reader, item))
            return true;
        if (reader->waiting.type)
            continue;
        if (event.type == EVENT_MEANS && reader->is_in_repeat)
            continue;
        if (event.type == EVENT_LEDGER || event.type == EVENT_MEANS) {
            *item = (struct item){event.type == EVENT_LEDGER ? ITEM_LEDGER : ITEM_MEANS, "", "",
                                  .begin_fields = event.fields, .labels = &reader->events};
            return true;
        }
        reader->last_ns = max_u64(reader->last_ns, event.time_ns);
        if (event.type == EVENT_INSTANT) {
            *item = item_of(reader, &event);
            if (item->kind == ITEM_RANGE)
                item->kind = ITEM_MARK;
            else if (is_word(item->category, CATEGORY_SAMPLE))
                item->kind = ITEM_SAMPLE;
            else if (is_word(item->category, CATEGORY_COLLECTIVE))
                item->kind = ITEM_COLLECTIVE;
            if (item->kind == ITEM_MARK || item->kind == ITEM_SAMPLE ||
                item->kind == ITEM_COLLECTIVE ||
                (strcmp(item->category, NOTE_CATEGORY) == 0 && admit_note(reader, item)))
                return true;
            continue;
        }
        struct call_stack *stack = stack_of(reader, &event);
        if (!stack || (event.type == EVENT_BEGIN && !push_slice(reader, stack, &event)))
            return false;
        if (event.type == EVENT_BEGIN && event.names_its_track &&
            (*item = item_of(reader, &event)).kind == ITEM_RANGE) {
            item->kind = ITEM_RANGE_BEGINS;
            item->depth = depth_of(stack) - 1;
            return true;
        }
        if (event.type != EVENT_END)
            continue;
        if (depth_of(stack) == 0)
            return packet_reader_damaged(packets, "a slice ends that never began");
        pop_slice(reader, stack, &event, item);
        if (event.names_its_track && !item->depth)
            give_back(reader, &event);
        if (LIKELY(!may_go_on(event.fields)) || !slice_goes_on(&reader->events, &event))
            return packets->state != READ_FAILED;
    }
    return packets->state != READ_FAILED && next_unfinished(reader, item);
}

void item_reader_close(struct item_reader *reader)
{
    for (size_t i = 0; i < BUFFER_COUNT(&reader->stacks, struct call_stack); i++) {
        buffer_free(&stack_at(reader, i)->open);
        buffer_free(&stack_at(reader, i)->fields);
    }
    buffer_free(&reader->stacks);
    buffer_free(&reader->spare_stacks);
    map_free(&reader->stack_positions);
    event_reader_close(&reader->events);
}

bool item_next_arg(struct item *rest, struct trace_arg *arg)
{
    return event_next_arg(rest->labels, rest->sequence, &rest->begin_fields, arg) ||
           event_next_arg(rest->labels, rest->sequence, &rest->end_fields, arg);
}
