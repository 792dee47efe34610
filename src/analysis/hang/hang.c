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
    return set_add_text(&hang->stacks->texts, text, strlen(text));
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

static void count_launches(struct process_state *process, const struct catalog *catalog)
{
    BUFFER_FOR_EACH(const struct total, row, &catalog->tables[TABLE_KERNELS].rows) {
        process->has_launched |= row->count || row->captured;
        process->collectives += row->is_collective ? row->count : 0;
    }
    const struct total *graphs =
        totals_find(&catalog->tables[TABLE_OTHER_WORK], NAME_OF_GRAPHS, "");
    process->has_launched |= graphs && graphs->count;
}

static void end(void *state, struct model *model)
{
    struct hang *hang = state;
    struct process_state *process = current(hang);
    process->facts = process_copy(model->process);
    BUFFER_FOR_EACH(struct call_in_flight, call, &process->calls) {
        const struct thread_state *thread = thread_for(hang, call->tid);
        call->range = thread->range;
        if (thread->blocked_stack &&
            thread->blocked_start_ns - call->start_ns + NS_PER_MS < 2 * NS_PER_MS)
            call->stack = stacks_resolve(hang->stacks, thread->blocked_stack);
    }
    BUFFER_FOR_EACH(struct thread_state, thread, &process->threads) {
        thread->last_call = thread->last_call ? lasting(hang, thread->last_call) : NULL;
        thread->last_kernel = thread->last_kernel ? lasting(hang, thread->last_kernel) : NULL;
    }
    count_launches(process, model->catalog);
    unfinished_finish(&hang->unfinished, model, &process->streams);
    if (process_has_exited(&process->facts))
        process->streams.size = 0;
    process->summary = summarise(hang, process);
    map_free(&hang->thread_positions);
}

static void take_note(struct hang *hang, const struct item *note)
{
    bool is_blocked = strcmp(note->name, NOTE_BLOCKED) == 0;
    if (!is_blocked && strcmp(note->name, NOTE_LAST_CALL) != 0)
        return;
    struct attributes said = item_attributes(note);
    struct thread_state *thread = thread_for(hang, (int)said.tid);
    if (is_blocked) {
        thread->blocked_start_ns = said.time_ns;
        thread->blocked_stack = said.stack_id;
        return;
    }
    // The note mostly repeats a call that was read, and says less.
    if (!thread->last_call || said.time_ns >= thread->last_end_ns + NS_PER_MS) {
        thread->last_end_ns = said.time_ns;
        thread->last_call = lasting(hang, said.call);
        thread->last_kernel = said.kernel[0] ? lasting(hang, said.kernel) : NULL;
        thread->was_not_ready = false;
    }
    struct item rest = *note;
    for (struct trace_arg arg; item_next_arg(&rest, &arg);)
        if (strcmp(arg.key, KEY_THREAD_NAME) == 0)
            snprintf(thread->name, sizeof thread->name, "%.*s",
                     (int)min_u64(arg.length, sizeof thread->name), arg.text);
}

static void take_slice(struct hang *hang, const struct catalog *catalog, const struct item *item,
                       const struct event *event)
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
        *MUST_PUSH(&current(hang)->calls, struct call_in_flight) = (struct call_in_flight){
            thread->tid, lasting(hang, thread->name), lasting(hang, item->name),
            .is_callback = item->kind == ITEM_CALLBACK, .start_ns = item->start_ns};
    } else if (item->kind == ITEM_CALL && event->end_ns >= thread->last_end_ns) {
        thread->last_end_ns = event->end_ns;
        thread->last_call = catalog_row(catalog, TABLE_CALLS, event->row)->name;
        thread->last_kernel = event_has_effect(event, EFFECT_BIT(ENQUEUES_KERNEL))
                                  ? catalog_group_row(catalog, event->group)->name
                                  : NULL;
        thread->was_not_ready = event->flags & WAS_NOT_READY;
    }
}

static bool take_item(void *state, const struct model *model, const struct item *item,
                      const struct decoded *decoded)
{
    struct hang *hang = state;
    unfinished_take_item(&hang->unfinished, model, item, decoded);
    if (item->kind == ITEM_NOTE)
        take_note(hang, item);
    else if ((item->kind == ITEM_CALL || item->kind == ITEM_CALLBACK || item->kind == ITEM_RANGE) &&
             item->track->tid)
        take_slice(hang, model->catalog, item, &decoded->event);
    return hang->stacks->texts.bytes < TRACE_MAX_LABEL_BYTES &&
           BUFFER_COUNT(&hang->processes, struct process_state) <= MAX_PROCESSES;
}

static void take_event(void *state, const struct model *model, const struct activity *activity)
{
    (void)model;
    if (activity->event->kind == EVENT_OF_CALL)
        unfinished_take_call(&((struct hang *)state)->unfinished, activity);
}

static void begin(void *state, struct model *model)
{
    struct hang *hang = state;
    hang->stacks = model->stacks;
    MUST_PUSH(&hang->processes, struct process_state);
}

struct pass hang_pass(struct hang *hang)
{
    return (struct pass){hang, READS_EVENTS, true, begin, take_item, take_event, .end = end};
}

static int compare_ranks(const void *a, const void *b)
{
    const struct process_facts *first = a, *second = b;
    return (first->rank > second->rank) - (first->rank < second->rank)
               ?: strverscmp(first->path, second->path);
}

void hang_finish(struct hang *hang)
{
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
}
