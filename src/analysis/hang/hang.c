#include "analysis/hang/hang.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_PROCESSES = 1 << 16,
    MAX_THREADS = 1 << 16
};

static const char *lasting(struct hang *hang, const char *text)
{
    return set_add_text(&hang->stacks->texts, text, strlen(text));
}

static struct thread_state *thread_for(struct hang *hang, int tid)
{
    static struct thread_state spare;
    struct buffer *threads = &hang_current(hang)->threads;
    if (!map_get(&hang->thread_positions, (uint32_t)tid)) {
        if (hang->thread_positions.count == MAX_THREADS)
            return &spare;
        ((struct thread_state *)must_push(threads, sizeof spare))->tid = tid;
        must_put(&hang->thread_positions, (uint32_t)tid, threads->size / sizeof spare);
    }
    return &BUFFER_ITEMS(threads,
                         struct thread_state)[map_get(&hang->thread_positions, (uint32_t)tid) - 1];
}

// The sampler repeats a thread that has not changed only once a second.
static void resolve_sample(struct hang *hang, const struct model *model,
                           struct thread_state *thread)
{
    const struct event *sample = &thread->sample;
    if (!sample->time_ns || sample->time_ns + NS_PER_SECOND < hang->sampled_ns ||
        hang->sampled_ns < model->last_call_ns) {
        thread->sample = (struct event){0};
        return;
    }
    thread->python = sample->stack ? stacks_resolve(hang->stacks, sample->stack) : NULL;
    if ((sample->flags & HOLDS_GIL) && sample->time_ns == hang->sampled_ns)
        hang_current(hang)->gil_holder = thread->tid;
    const char *name = totals_at(&model->catalog->threads, sample->row)->name;
    if (name[0] && (thread->python || !thread->name[0]))
        snprintf(thread->name, sizeof thread->name, "%s", name);
}

static void end(void *state, struct model *model)
{
    struct hang *hang = state;
    struct process_state *process = hang_current(hang);
    process->facts = process_copy(model->process);
    BUFFER_FOR_EACH(struct thread_state, thread, &process->threads) {
        thread->last_call = thread->last_call ? lasting(hang, thread->last_call) : NULL;
        thread->last_kernel = thread->last_kernel ? lasting(hang, thread->last_kernel) : NULL;
        resolve_sample(hang, model, thread);
        // NCCL waits for its peers on the host as it starts, and at an operation's first use.
        if (thread->range && after_prefix(thread->range, "nccl") &&
            !process_call_of(process, thread->tid) &&
            age_ns(process, thread->range_start_ns) >= BLOCKED_NS)
            *MUST_PUSH(&process->calls, struct call_in_flight) =
                (struct call_in_flight){thread->tid, lasting(hang, thread->name), thread->range,
                                        .start_ns = thread->range_start_ns};
    }
    BUFFER_FOR_EACH(struct call_in_flight, call, &process->calls) {
        const struct thread_state *thread = thread_for(hang, call->tid);
        call->range = thread->range == call->call ? NULL : thread->range;
        call->stack = thread->sample.time_ns >= call->start_ns ? thread->python : NULL;
        if (thread->blocked_stack &&
            thread->blocked_start_ns - call->start_ns + NS_PER_MS < 2 * NS_PER_MS)
            call->stack = stacks_resolve(hang->stacks, thread->blocked_stack);
    }
    unfinished_finish(&hang->unfinished, model, &process->streams);
    hang_sum_up(hang, model, process);
    entries_finish(&hang->entries, model, &process->rank);
}

static void release(void *state, struct model *model)
{
    (void)model;
    struct hang *hang = state;
    map_free(&hang->thread_positions);
    failures_free(&hang->failures);
    *hang =
        (struct hang){hang->processes, hang->stacks, .skips_last_calls = hang->skips_last_calls};
}

static void take_note(struct hang *hang, const struct item *note)
{
    failures_take_note(&hang->failures, note);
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
        *MUST_PUSH(&hang_current(hang)->calls, struct call_in_flight) = (struct call_in_flight){
            thread->tid, lasting(hang, thread->name), lasting(hang, item->name),
            .is_callback = item->kind == ITEM_CALLBACK, .start_ns = item->start_ns};
    } else if (item->kind == ITEM_CALL && event->end_ns >= thread->last_end_ns) {
        thread->last_end_ns = event->end_ns;
        thread->last_call = catalog_row(catalog, TABLE_CALLS, event->row)->name;
        thread->last_kernel = event_has_effect(event, EFFECT_BIT(ENQUEUES_KERNEL))
                                  ? catalog_group_row(catalog, event->group)->name
                                  : NULL;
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
    return (item->kind == ITEM_CALL || entries_take_item(&hang->entries, item)) &&
           hang->stacks->texts.bytes < TRACE_MAX_LABEL_BYTES &&
           BUFFER_COUNT(&hang->processes, struct process_state) <= MAX_PROCESSES;
}

static void take_sample(struct hang *hang, const struct event *sample)
{
    struct thread_state *thread = thread_for(hang, sample->tid);
    thread->sample = *sample;
    thread->wanted_gil_ns =
        sample->state == THREAD_WANTS_GIL ? sample->time_ns : thread->wanted_gil_ns;
    hang->sampled_ns = sample->time_ns;
}

static void take_event(void *state, const struct model *model, const struct activity *activity)
{
    struct hang *hang = state;
    const struct event *event = activity->event;
    if (event->kind == EVENT_OF_SAMPLE)
        take_sample(hang, event);
    if (event->kind != EVENT_OF_CALL)
        return;
    unfinished_take_call(&hang->unfinished, activity);
    entries_take_call(&hang->entries, activity);
    failures_take_call(&hang->failures, &hang->unfinished, model, activity);
    if (event_has_effect(event, QUERY_EFFECTS))
        hang->polled_ns = event->flags & WAS_NOT_READY ? event->end_ns : 0;
    uint64_t ns = event->flags & IS_UNFINISHED ? 0 : event_ns(event);
    for (size_t i = 0; i < COUNT_OF(hang->longest_ns) && UNLIKELY(ns >= BLOCKED_NS); i++) {
        uint64_t shorter_ns = min_u64(ns, hang->longest_ns[i]);
        hang->longest_ns[i] = max_u64(ns, hang->longest_ns[i]);
        ns = shorter_ns;
    }
}

static void begin(void *state, struct model *model)
{
    struct hang *hang = state;
    hang->stacks = model->stacks;
    MUST_PUSH(&hang->processes, struct process_state);
}

struct pass hang_pass(struct hang *hang)
{
    return (struct pass){hang, READS_EVENTS, !hang->skips_last_calls, begin, take_item, take_event,
                         end,  release};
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

void hang_diagnose(const struct hang *hang, struct diagnosis *diagnosis)
{
    BUFFER_FOR_EACH(const struct process_state, process, &hang->processes)
        job_add(&diagnosis->job, &process->rank);
    diagnosis_make(diagnosis);
}

void hang_free(struct hang *hang)
{
    BUFFER_FOR_EACH(struct process_state, process, &hang->processes) {
        process_free(&process->facts);
        buffer_free(&process->threads);
        buffer_free(&process->calls);
        buffer_free(&process->streams);
        rank_free(&process->rank);
    }
    buffer_free(&hang->processes);
}
