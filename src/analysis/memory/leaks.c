#include "analysis/memory/leaks.h"

#include <stdlib.h>

enum {
    MAX_PROCESSES = 1 << 16
};

static size_t process_count(const struct leaks *leaks)
{
    return BUFFER_COUNT(&leaks->processes, struct process_memory);
}

static struct process_memory *current(const struct leaks *leaks)
{
    return &BUFFER_ITEMS(&leaks->processes, struct process_memory)[process_count(leaks) - 1];
}

static void finish_process(struct leaks *leaks)
{
    if (leaks->is_reading_process)
        leaks_group_process(leaks, current(leaks));
    leaks->is_reading_process = false;
    leaks->folded_changes += leaks->replay.folded_changes;
    leaks->lost_objects += leaks->replay.lost_objects;
    replay_reset(&leaks->replay);
    stacks_end_process(&leaks->stacks);
}

static void add_jump(struct process_memory *process, struct memory_jump jump)
{
    if (process->jump_count == MAX_JUMPS) {
        size_t least = 0;
        for (size_t i = 1; i < MAX_JUMPS; i++)
            if (jump_size(&process->jumps[i]) < jump_size(&process->jumps[least]))
                least = i;
        if (jump_size(&process->jumps[least]) >= jump_size(&jump))
            return;
        memmove(&process->jumps[least], &process->jumps[least + 1],
                (--process->jump_count - least) * sizeof jump);
    }
    process->jumps[process->jump_count++] = jump;
}

static const char *text_argument(struct leaks *leaks, struct call_reader *reader, struct item note,
                                 const char *key)
{
    for (struct trace_arg arg; item_next_arg(reader, &note, &arg);)
        if (strcmp(arg.key, key) == 0)
            return set_add_text(&leaks->stacks.texts, arg.text, min_u64(arg.length, 4 * KIB));
    return "";
}

static void take_note(struct leaks *leaks, struct call_reader *reader, const struct item *note)
{
    struct process_memory *process = current(leaks);
    process_take_note(&process->facts, reader, note);
    if (strcmp(note->name, NOTE_UNKNOWN_PYTHON) == 0) {
        process->unknown_python = text_argument(leaks, reader, *note, "version");
    } else if (strcmp(note->name, NOTE_MEMORY_JUMP) == 0) {
        struct outcome outcome = item_outcome(reader, note);
        if (!leaks->replay.view.has_device || leaks->replay.view.device == outcome.device)
            add_jump(process, (struct memory_jump){note->start_ns, (unsigned)outcome.device,
                                                   (int64_t)outcome.bytes,
                                                   text_argument(leaks, reader, *note, KEY_CAUSE)});
    }
}

bool leaks_take(struct leaks *leaks, struct call_reader *reader, const struct item *item,
                const char *path)
{
    const struct packet_reader *packets = &reader->events.packets;
    if (item_starts_process(item)) {
        if (leaks->is_reading_process && packets->follows_trace)
            process_end_file(&current(leaks)->facts, packets->was_last_complete);
        finish_process(leaks);
        if (process_count(leaks) == MAX_PROCESSES)
            return false;
        struct process_memory *process = must_push(&leaks->processes, sizeof *process);
        process_start(&process->facts, item, path);
        leaks->is_reading_process = true;
    }
    if (!leaks->is_reading_process)
        return true;
    if (item->kind == ITEM_NOTE)
        take_note(leaks, reader, item);
    replay_take(&leaks->replay, reader, item);
    process_see(&current(leaks)->facts, item);
    return item->kind != ITEM_LEDGER || stacks_define(&leaks->stacks, item->begin_fields);
}

void leaks_add_trace(struct leaks *leaks, struct call_reader *reader, const char *path)
{
    bool fits = true;
    for (struct item item; fits && call_reader_next(reader, &item);)
        fits = leaks_take(leaks, reader, &item, path);
    if (leaks->is_reading_process && reader->events.packets.has_header)
        process_end_file(&current(leaks)->facts, call_reader_ended_whole(reader));
    leaks->lacks_calls |= reader->events.packets.unstored_calls > 0;
    if (!fits)
        packet_reader_fail(&reader->events.packets,
                           "has more stacks or processes than fit in memory");
}

static int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

// The order must not depend on addresses, or two runs would print differently.
static int compare_stacks(const struct stack *a, const struct stack *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        int order = strcmp(a->frames[i]->function, b->frames[i]->function)
                        ?: strcmp(a->frames[i]->file, b->frames[i]->file)
                        ?: descending(b->frames[i]->line, a->frames[i]->line);
        if (order)
            return order;
    }
    return descending(b->count, a->count);
}

static int compare_size(const void *a, const void *b)
{
    const struct leak *first = a, *second = b;
    return descending(first->amount.all.bytes, second->amount.all.bytes)
               ?: descending(first->amount.all.count, second->amount.all.count)
               ?: descending(second->kind, first->kind)
               ?: compare_stacks(first->stack, second->stack);
}

static int compare_rate(const void *a, const void *b)
{
    const struct rising *first = a, *second = b;
    double rates[] = {first->growth.per_second, second->growth.per_second};
    return descending(kind_class(second->leak.kind) == CLASS_HANDLE,
                      kind_class(first->leak.kind) == CLASS_HANDLE)
               ?: (rates[0] < rates[1]) - (rates[0] > rates[1]);
}

static int compare_time(const void *a, const void *b)
{
    const struct incident *first = a, *second = b;
    return descending(second->process, first->process)
               ?: descending(second->latest.time_ns, first->latest.time_ns);
}

static void sort(struct buffer *rows, size_t size, int (*compare)(const void *, const void *))
{
    if (rows->size)
        qsort(rows->data, rows->size / size, size, compare);
}

void leaks_finish(struct leaks *leaks)
{
    finish_process(leaks);
    sort(&leaks->rows, sizeof(struct leak), compare_size);
    sort(&leaks->risings, sizeof(struct rising), compare_rate);
    sort(&leaks->incidents, sizeof(struct incident), compare_time);
    BUFFER_FOR_EACH(struct incident, incident, &leaks->incidents)
        sort(&incident->holders, sizeof(struct leak), compare_size);
}

void leaks_free(struct leaks *leaks)
{
    BUFFER_FOR_EACH(struct process_memory, process, &leaks->processes) {
        process_free(&process->facts);
        buffer_free(&process->devices);
    }
    BUFFER_FOR_EACH(struct incident, incident, &leaks->incidents)
        buffer_free(&incident->holders);
    buffer_free(&leaks->processes);
    buffer_free(&leaks->rows);
    buffer_free(&leaks->risings);
    buffer_free(&leaks->incidents);
    map_free(&leaks->row_positions);
    stacks_free(&leaks->stacks);
}

const char *leak_released_by(const struct leak *leak)
{
    const struct selection *amount = &leak->amount;
    if (!amount->by_context.count && !amount->by_exit.count)
        return NULL;
    if (amount->by_context.count == amount->all.count)
        return "context";
    return amount->by_exit.count == amount->all.count ? "exit" : "mixed";
}
