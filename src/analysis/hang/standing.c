// Sums a process's last state up, for comparing it with the job's other ranks.
#include "analysis/hang/hang.h"
#include "analysis/stacks/owners.h"
#include "base/units.h"

#include <stdio.h>

// A watchdog aborts the communicators, and ends the process within about this.
#define ABORT_NS (120 * NS_PER_SECOND)

const struct call_in_flight *process_longest_call(const struct process_state *process)
{
    const struct call_in_flight *longest = NULL;
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls)
        longest = !longest || call->start_ns < longest->start_ns ? call : longest;
    return longest;
}

const struct call_in_flight *process_call_of(const struct process_state *process, int tid)
{
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls)
        if (call->tid == tid)
            return call;
    return NULL;
}

static bool is_blocked(const struct process_state *process, const struct call_in_flight *call)
{
    return call && age_ns(process, call->start_ns) >= BLOCKED_NS;
}

static void describe_call(const struct call_in_flight *call, struct buffer *text)
{
    struct place_frame frame = {0};
    place_frame_set(&frame, call->stack ? innermost_users_frame(call->stack) : NULL);
    buffer_printf(text, "%s%.100s", call->is_callback ? "the callback " : "", call->call);
    place_frame_append(text, &frame);
}

void hang_describe_deadlock(const struct process_state *process, struct buffer *text)
{
    const struct call_in_flight *callback = process_call_of(process, process->deadlocked_callback);
    buffer_printf(text, "Thread %d holds the GIL while it waits for the device, in ",
                  process->gil_holder);
    describe_call(process_call_of(process, process->gil_holder), text);
    buffer_printf(text, ". The device waits for ");
    describe_call(callback, text);
    buffer_printf(text, ", which has waited %s for the GIL.",
                  format_long_duration(age_ns(process, callback->start_ns)).text);
}

static int find_deadlocked_callback(const struct process_state *process)
{
    const struct call_in_flight *holder = process_call_of(process, process->gil_holder);
    if (!is_blocked(process, holder) || holder->is_callback)
        return 0;
    BUFFER_FOR_EACH(const struct thread_state, thread, &process->threads) {
        const struct call_in_flight *call =
            thread->wanted_gil_ns ? process_call_of(process, thread->tid) : NULL;
        if (is_blocked(process, call) && call->is_callback &&
            thread->wanted_gil_ns > call->start_ns)
            return thread->tid;
    }
    return 0;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

// Appends nothing if no call is blocked.
static void describe_blocked_calls(const struct process_state *process, struct buffer *text)
{
    struct buffer parts = {0};
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls) {
        struct buffer part = {0};
        if (!is_blocked(process, call))
            continue;
        describe_call(call, &part);
        *MUST_PUSH(&parts, void *) = must_have(part.data);
    }
    BUFFER_SORT(&parts, char *, compare_texts);
    char **names = BUFFER_ITEMS(&parts, char *);
    for (size_t i = 0; i < BUFFER_COUNT(&parts, char *); i++)
        if (i == 0 || strcmp(names[i], names[i - 1]) != 0)
            buffer_printf(text, "%s%s", i ? " and " : "blocked in ", names[i]);
    BUFFER_FOR_EACH(char *, name, &parts)
        free(*name);
    buffer_free(&parts);
}

// The main thread's, if it runs any of the user's code.
static const struct stack *whereabouts(const struct process_state *process)
{
    const struct call_in_flight *call = process_longest_call(process);
    const struct stack *stack = NULL;
    if (is_blocked(process, call) && call->stack && innermost_users_frame(call->stack))
        return call->stack;
    BUFFER_FOR_EACH(const struct thread_state, thread, &process->threads)
        if (thread->python && innermost_users_frame(thread->python) &&
            (!stack || (uint64_t)thread->tid == process->facts.pid))
            stack = thread->python;
    return stack;
}

static enum fate fate_of(const struct process_facts *facts)
{
    if (strcmp(facts->ending, ENDING_RUNNING) == 0)
        return FATE_RUNNING;
    if (strcmp(facts->ending, ENDING_RECOVERED) == 0)
        return FATE_KILLED;
    return process_has_exited(facts) ? FATE_EXITED : FATE_UNKNOWN;
}

static void count_launches(struct rank *rank, const struct catalog *catalog)
{
    BUFFER_FOR_EACH(const struct total, row, &catalog->tables[TABLE_KERNELS].rows) {
        rank->has_launched |= row->count || row->captured;
        rank->nccl_kernels += row->is_collective ? row->count : 0;
    }
    const struct total *graphs =
        totals_find(&catalog->tables[TABLE_OTHER_WORK], NAME_OF_GRAPHS, "");
    rank->has_launched |= graphs && graphs->count;
}

static void find_waiting(const struct hang *hang, const struct model *model,
                         struct process_state *process, bool is_polling)
{
    struct rank *rank = &process->rank;
    const struct call_in_flight *call = process_longest_call(process);
    uint64_t aborted_ns = hang->entries.aborted_ns;
    rank->has_aborted = aborted_ns && age_ns(process, aborted_ns) < ABORT_NS;
    if (is_blocked(process, call) || rank->has_aborted)
        rank->waiting = WAITS_IN_CALL;
    else if ((is_polling || rank->fate != FATE_EXITED) &&
             age_ns(process, model->catalog->last_launch_ns) >= STALL_NS)
        rank->waiting = WAITS_IDLY;
    BUFFER_FOR_EACH(const struct call_in_flight, each, &process->calls)
        rank->is_joining |=
            is_blocked(process, each) &&
            (after_prefix(each->call, "ncclCommInit") || after_prefix(each->call, "ncclCommSplit"));
    BUFFER_FOR_EACH(const struct unfinished_stream, stream, &process->streams)
        rank->runs_own_kernel |= stream->certainty == SURELY_RUNNING && !stream->first_collective &&
                                 !stream->graph.count &&
                                 age_ns(process, stream->first.start_ns) >= STALL_NS;
}

void hang_sum_up(const struct hang *hang, const struct model *model, struct process_state *process)
{
    const struct process_facts *facts = &process->facts;
    struct rank *rank = &process->rank;
    *rank = (struct rank){facts->rank,
                          facts->pid,
                          facts->end_ns,
                          facts->wall_ns ? facts->wall_ns + (facts->end_ns - facts->start_ns) : 0,
                          phases_total_ns(&model->phases, PHASE_STEADY),
                          fate_of(facts),
                          .has_faulted = hang->failures.each[FAILED_ON_DEVICE].call != NULL};
    count_launches(rank, model->catalog);
    process->long_wait_ns = hang->longest_ns[COUNT_OF(hang->longest_ns) - 1];
    process->deadlocked_callback = find_deadlocked_callback(process);
    struct buffer text = {0};
    describe_blocked_calls(process, &text);
    bool is_polling = hang->polled_ns && age_ns(process, hang->polled_ns) < STALL_NS,
         is_over = rank->fate == FATE_EXITED && !text.size;
    const char *idle = is_polling ? "polling for unfinished work" : STATE_NOT_BLOCKED;
    snprintf(rank->state, sizeof rank->state, "%s",
             is_over ? "exited" : (text.size ? (const char *)text.data : idle));
    buffer_free(&text);
    if (is_over)
        process->streams.size = 0;
    find_waiting(hang, model, process, is_polling);
    rank->is_blocked = !is_over && strcmp(rank->state, STATE_NOT_BLOCKED) != 0;
    const struct stack *stack = whereabouts(process);
    if (stack)
        place_frames_set(rank->where.each, stack);
}
