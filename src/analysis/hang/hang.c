#include "analysis/hang/hang.h"

#include "analysis/stacks/owners.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// A younger call is just one that happened to be running.
#define BLOCKED_NS (200 * NS_PER_MS)
enum {
    MAX_PROCESSES = 1 << 16,
    MAX_THREADS = 1 << 16
};

static struct process_state *current(const struct hang *hang)
{
    return BUFFER_ITEMS(&hang->processes, struct process_state) +
           BUFFER_COUNT(&hang->processes, struct process_state) - 1;
}

static const char *lasting(struct hang *hang, const char *text)
{
    return set_add_text(&hang->stacks.texts, text, strlen(text));
}

static struct thread_state *thread_for(struct hang *hang, int tid)
{
    static struct thread_state spare;
    struct buffer *threads = &current(hang)->threads;
    if (!map_get(&hang->thread_positions, (uint32_t)tid)) {
        if (hang->thread_positions.count == MAX_THREADS)
            return &spare;
        ((struct thread_state *)must_push(threads, sizeof spare))->tid = tid;
        must_put(&hang->thread_positions, (uint32_t)tid, threads->size / sizeof spare);
    }
    return &BUFFER_ITEMS(threads,
                         struct thread_state)[map_get(&hang->thread_positions, (uint32_t)tid) - 1];
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *describe_call(struct hang *hang, const struct call_in_flight *call)
{
    const struct source_frame *frame = call->stack ? innermost_users_frame(call->stack) : NULL;
    struct buffer text = {0};
    buffer_printf(&text, "%s%s", call->is_callback ? "the callback " : "", call->call);
    if (frame && frame->file[0])
        buffer_printf(&text, " at %s:%" PRIu64, basename(frame->file), frame->line);
    else if (frame)
        buffer_printf(&text, " in %.100s", frame->function);
    const char *described = lasting(hang, must_have(text.data));
    buffer_free(&text);
    return described;
}

static const char *summarise(struct hang *hang, const struct process_state *process)
{
    struct buffer parts = {0}, text = {0};
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls)
        if (process->facts.end_ns - call->start_ns >= BLOCKED_NS)
            *(const char **)must_push(&parts, sizeof(void *)) = describe_call(hang, call);
    bool is_polling = false;
    BUFFER_FOR_EACH(const struct thread_state, thread, &process->threads)
        is_polling |=
            thread->was_not_ready && process->facts.end_ns - thread->last_end_ns < 5 * BLOCKED_NS;
    size_t count = BUFFER_COUNT(&parts, const char *);
    const char **names = BUFFER_ITEMS(&parts, const char *);
    if (count)
        qsort(names, count, sizeof *names, compare_texts);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || names[i] != names[i - 1])
            buffer_printf(&text, "%s%s", i ? " and " : "blocked in ", names[i]);
    const char *idle = is_polling ? "polling for unfinished work" : STATE_NOT_BLOCKED;
    const char *summary =
        lasting(hang, process_has_exited(&process->facts) ? "exited"
                                                          : (count ? must_have(text.data) : idle));
    buffer_free(&parts);
    buffer_free(&text);
    return summary;
}

static void finish_process(struct hang *hang)
{
    if (hang->is_reading_process) {
        struct process_state *process = current(hang);
        BUFFER_FOR_EACH(struct call_in_flight, call, &process->calls) {
            const struct thread_state *thread = thread_for(hang, call->tid);
            call->range = thread->range;
            if (thread->blocked_stack &&
                thread->blocked_start_ns - call->start_ns + NS_PER_MS < 2 * NS_PER_MS)
                call->stack = stacks_resolve(&hang->stacks, thread->blocked_stack);
        }
        pending_finish(&hang->pending, &process->streams);
        if (process_has_exited(&process->facts))
            process->streams.size = 0;
        process->summary = summarise(hang, process);
    }
    hang->is_reading_process = false;
    map_free(&hang->thread_positions);
    stacks_end_process(&hang->stacks);
}

static void set_last_call(struct hang *hang, struct thread_state *thread, uint64_t end_ns,
                          const struct outcome *outcome)
{
    if (end_ns <
        thread->last_end_ns + (thread->last_call && !outcome->has_returned ? NS_PER_MS : 0))
        return;
    thread->last_end_ns = end_ns;
    thread->last_call = lasting(hang, outcome->call);
    thread->last_kernel = outcome->kernel[0] ? lasting(hang, outcome->kernel) : NULL;
    thread->was_not_ready = outcome->has_returned && !outcome->is_success && !outcome->is_error;
}

static void count_launches(struct hang *hang, const struct outcome *outcome, uint64_t calls)
{
    if (!calls || !strstr(outcome->category, "launch"))
        return;
    current(hang)->has_launched = true;
    current(hang)->collectives += is_collective(outcome->kernel) ? calls : 0;
}

static void take_note(struct hang *hang, struct call_reader *reader, const struct item *note,
                      const struct outcome *outcome)
{
    process_take_note(&current(hang)->facts, reader, note);
    count_launches(
        hang, outcome,
        note_counts_calls(note) ? outcome->count - min_u64(outcome->count, outcome->errors) : 0);
    if (strcmp(note->name, NOTE_BLOCKED) == 0) {
        struct thread_state *thread = thread_for(hang, (int)outcome->tid);
        thread->blocked_start_ns = outcome->time_ns;
        thread->blocked_stack = outcome->stack_id;
    } else if (strcmp(note->name, NOTE_LAST_CALL) == 0) {
        struct thread_state *thread = thread_for(hang, (int)outcome->tid);
        set_last_call(hang, thread, outcome->time_ns, outcome);
        struct item rest = *note;
        for (struct trace_arg arg; item_next_arg(reader, &rest, &arg);)
            if (strcmp(arg.key, KEY_THREAD_NAME) == 0)
                snprintf(thread->name, sizeof thread->name, "%.*s",
                         (int)min_u64(arg.length, sizeof thread->name), arg.text);
    }
}

static void take_slice(struct hang *hang, const struct item *item, const struct outcome *outcome)
{
    struct thread_state *thread = thread_for(hang, item->track->tid);
    if (item->kind == ITEM_RANGE) {
        if (item->is_unfinished && item->start_ns >= thread->range_start_ns) {
            thread->range = lasting(hang, item->name);
            thread->range_start_ns = item->start_ns;
        }
        return;
    }
    memcpy(thread->name, item->track->name, sizeof thread->name);
    if (item->is_unfinished) {
        *(struct call_in_flight *)must_push(&current(hang)->calls, sizeof(struct call_in_flight)) =
            (struct call_in_flight){
                thread->tid, lasting(hang, thread->name), lasting(hang, item->name),
                .is_callback = item->kind == ITEM_CALLBACK, .start_ns = item->start_ns};
    } else if (item->kind == ITEM_CALL) {
        set_last_call(hang, thread, item->start_ns + item->duration_ns, outcome);
        count_launches(hang, outcome, outcome->is_success);
    }
}

bool hang_take(struct hang *hang, struct call_reader *reader, const struct item *item,
               const char *path)
{
    if (item_starts_process(item)) {
        if (hang->is_reading_process && reader->events.packets.follows_trace)
            process_end_file(&current(hang)->facts, reader->events.packets.was_last_complete);
        finish_process(hang);
        if (BUFFER_COUNT(&hang->processes, struct process_state) == MAX_PROCESSES)
            return false;
        struct process_state *process = must_push(&hang->processes, sizeof *process);
        process_start(&process->facts, item, path);
        hang->is_reading_process = true;
    }
    if (!hang->is_reading_process)
        return true;
    if (item->kind == ITEM_LEDGER)
        return stacks_define(&hang->stacks, item->begin_fields);
    struct outcome outcome = item_outcome(reader, item);
    process_see(&current(hang)->facts, item);
    pending_take(&hang->pending, &hang->stacks.texts, reader, item, &outcome);
    if (item->kind == ITEM_NOTE)
        take_note(hang, reader, item, &outcome);
    else if (item->track->tid &&
             (item->kind == ITEM_CALL || item->kind == ITEM_CALLBACK || item->kind == ITEM_RANGE))
        take_slice(hang, item, &outcome);
    return hang->stacks.texts.bytes < TRACE_MAX_LABEL_BYTES;
}

void hang_end_file(struct hang *hang, const struct call_reader *reader)
{
    if (hang->is_reading_process && reader->events.packets.has_header)
        process_end_file(&current(hang)->facts, call_reader_ended_whole(reader));
}

static int compare_ranks(const void *a, const void *b)
{
    const struct process_facts *first = a, *second = b;
    return (first->rank > second->rank) - (first->rank < second->rank)
               ?: strverscmp(first->path, second->path);
}

void hang_finish(struct hang *hang)
{
    finish_process(hang);
    if (hang->processes.size)
        qsort(hang->processes.data, BUFFER_COUNT(&hang->processes, struct process_state),
              sizeof(struct process_state), compare_ranks);
}

void hang_free(struct hang *hang)
{
    BUFFER_FOR_EACH(struct process_state, process, &hang->processes) {
        process_free(&process->facts);
        buffer_free(&process->threads);
        buffer_free(&process->calls);
        buffer_free(&process->streams);
    }
    buffer_free(&hang->processes);
    stacks_free(&hang->stacks);
}
