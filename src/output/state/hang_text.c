#include "analysis/stacks/owners.h"
#include "base/settings/ranks.h"
#include "output/stack_format.h"
#include "output/state/hang.h"
#include "output/terminal.h"
#include "output/text.h"

#include <inttypes.h>

enum {
    NAME_WIDTH = 70,
    INDENT = 13,
    THREADS_SHOWN = 16,
    GROUPS_SHOWN = 6,
    STALLS_SHOWN = 4
};

static struct short_text age(const struct process_state *process, uint64_t time_ns)
{
    return format_long_duration(age_ns(process, time_ns));
}

static void print_thread(FILE *out, int tid, const char *name, const char *range)
{
    fprintf(out, ", in thread %d (", tid);
    print_plain(out, name);
    fputs(range ? "), inside the range " : ")", out);
    print_clipped(out, range ?: "", NAME_WIDTH);
    fputc('\n', out);
}

static void print_calls(FILE *out, const struct hang_report *report,
                        const struct process_state *process)
{
    fputs("\nCalls in flight\n", out);
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls) {
        fprintf(out, "%11s  %s", age(process, call->start_ns).text,
                call->is_callback ? "the callback " : "");
        print_clipped(out, call->call, NAME_WIDTH);
        print_thread(out, call->tid, call->thread, call->range);
        if (call->stack)
            print_stack_text(out, call->stack, INDENT + 2, report->shows_whole_stacks);
    }
}

static void print_operation(FILE *out, const struct process_state *process, const char *label,
                            const struct queued_operation *operation)
{
    fprintf(out, "%*s%s", INDENT, "", label);
    print_clipped(out, operation->name, NAME_WIDTH);
    fprintf(out, ", queued %s before\n", age(process, operation->start_ns).text);
}

static void print_stream(FILE *out, const struct process_state *process,
                         const struct unfinished_stream *stream)
{
    static const char *const names[] = {"a stream", "the default stream",
                                        "a thread's default stream"};
    fprintf(out, "%11s  ", age(process, stream->first.start_ns).text);
    if (stream->handle < COUNT_OF(names))
        fputs(names[stream->handle], out);
    else
        fprintf(out, "stream 0x%" PRIx64, stream->handle);
    if (BUFFER_COUNT(&process->facts.devices, struct device_facts) > 1)
        fprintf(out, " of GPU %u", stream->device);
    bool is_one = stream->count == 1 && !stream->reaches_further_back;
    if (is_one) {
        static const char *const states[] = {" is not known to have finished ",
                                             " has not finished ", " is still running "};
        fputs(states[stream->certainty], out);
        print_clipped(out, stream->first.name, NAME_WIDTH);
        fputc('\n', out);
        return;
    }
    fprintf(out, " %s one of %s%s operations, which were not all timed\n",
            stream->certainty == PERHAPS_FINISHED ? "may have finished, or be at" : "is stuck at",
            stream->reaches_further_back ? "over " : "", format_count(stream->count).text);
    print_operation(out, process, "from ", &stream->first);
    print_operation(out, process, "to   ", &stream->last);
    if (stream->first_collective) {
        fprintf(out, "%*sThe first of NCCL's among them is ", INDENT, "");
        print_clipped(out, stream->first_collective, NAME_WIDTH);
        fputc('\n', out);
    }
}

static void print_line(FILE *out, const struct stack *stack)
{
    struct buffer text = {0};
    struct place_frame frame = {0};
    place_frame_set(&frame, stack ? innermost_users_frame(stack) : NULL);
    place_frame_append(&text, &frame);
    print_plain(out, text.size ? (const char *)text.data : "");
    fputc('\n', out);
    buffer_free(&text);
}

static void print_graph(FILE *out, const struct unfinished_graph *graph)
{
    fprintf(out, "%*sThe graph holds these, and was captured", INDENT, "");
    print_line(out, graph->stack);
    for (size_t i = 0; i < graph->count && i < NODES_SHOWN; i++) {
        fprintf(out, "%*s%5s x ", INDENT, "", format_count(graph->nodes[i].count).text);
        print_clipped(out, graph->nodes[i].name, NAME_WIDTH - INDENT);
        print_line(out, graph->nodes[i].stack);
    }
    if (graph->count > NODES_SHOWN)
        fprintf(out, "%*s  and %zu more kinds\n", INDENT, "", graph->count - NODES_SHOWN);
}

static void print_python(FILE *out, const struct hang_report *report,
                         const struct process_state *process)
{
    size_t shown = 0;
    BUFFER_FOR_EACH(const struct thread_state, thread, &process->threads) {
        if (!thread->python)
            continue;
        fputs(shown++ ? "" : "\nPython's threads, and how long before they were seen\n", out);
        fprintf(out, "%11s  %s%s", age(process, thread->sample.time_ns).text,
                sampled_state_name(thread->sample.state),
                thread->tid == process->gil_holder ? " with the GIL" : "");
        print_thread(out, thread->tid, thread->name, NULL);
        print_stack_text(out, thread->python, INDENT + 2, report->shows_whole_stacks);
    }
}

static void print_last_calls(FILE *out, const struct hang_report *report,
                             const struct process_state *process)
{
    size_t shown = 0, hidden = 0;
    BUFFER_FOR_EACH(const struct thread_state, thread, &process->threads) {
        bool is_busy = false;
        BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls)
            is_busy |= call->tid == thread->tid;
        if (!thread->last_call || is_busy)
            continue;
        if (shown == THREADS_SHOWN && !report->shows_all) {
            hidden++;
            continue;
        }
        fprintf(out, "%s%11s  ", shown++ ? "" : "\nLast calls, and how long before they returned\n",
                age(process, thread->last_end_ns).text);
        print_plain(out, thread->last_call);
        fputs(thread->last_kernel ? " of " : "", out);
        print_clipped(out, thread->last_kernel ?: "", NAME_WIDTH);
        print_thread(out, thread->tid, thread->name, thread->range);
    }
    if (hidden)
        fprintf(out, "%11s  and %zu more threads (--all shows them)\n", "...", hidden);
}

static void print_process(FILE *out, const struct hang_report *report,
                          const struct process_state *process)
{
    const struct process_facts *facts = &process->facts;
    if (facts->rank != NO_RANK)
        fprintf(out, "Rank %" PRId64 ", process %" PRIu64 " on ", facts->rank, facts->pid);
    else
        fprintf(out, "Process %" PRIu64 " on ", facts->pid);
    print_plain(out, facts->host);
    fputs(": ", out);
    print_clipped(out, facts->command, NAME_WIDTH);
    const char *ending = process_ending(facts);
    bool is_running = strcmp(ending, ENDING_RUNNING) == 0;
    fprintf(out, "\nAs of %s, %s after its first call: ",
            is_running ? "when it was read"
                       : (process_has_exited(facts) ? "its exit" : "the end of its trace"),
            format_long_duration(facts->end_ns - facts->start_ns).text);
    print_plain(out, process->rank.state);
    fputs(".\n", out);
    if (process->rank.has_faulted)
        fputs("A kernel has faulted on its device: `cutrace report` says more.\n", out);
    if (process->deadlocked_callback) {
        struct buffer text = {0};
        hang_describe_deadlock(process, &text);
        print_wrapped(out, "", "This is a deadlock. %s", (char *)must_have(text.data));
        buffer_free(&text);
    }
    if (process->calls.size)
        print_calls(out, report, process);
    else if (strcmp(process->rank.state, STATE_NOT_BLOCKED) == 0)
        fputs("No call is in flight, so if it is waiting, the wait is outside CUDA.\n", out);
    if (process->streams.size)
        fputs("\nEach stream's oldest unfinished operation\n", out);
    BUFFER_FOR_EACH(const struct unfinished_stream, stream, &process->streams) {
        print_stream(out, process, stream);
        if (stream->graph.count)
            print_graph(out, &stream->graph);
        else if (stream->count == 1 && stream->stack)
            print_stack_text(out, stream->stack, INDENT + 2, report->shows_whole_stacks);
    }
    print_python(out, report, process);
    print_last_calls(out, report, process);
}

static void print_members(FILE *out, const struct job *job, const struct state_group *group)
{
    struct buffer text = {0};
    job_name_ranks(job, &group->members, group->is_bystander, &text);
    fputs(must_have(text.data), out);
    buffer_free(&text);
}

static void print_stalls(FILE *out, const struct diagnosis *diagnosis, bool shows_all)
{
    size_t count = BUFFER_COUNT(&diagnosis->stalls.each, struct stall);
    struct buffer text = {0};
    stalls_describe_roots(&diagnosis->job, &diagnosis->stalls, &text);
    if (text.size)
        print_wrapped(out, "", "%s", (const char *)text.data);
    for (size_t i = 0; i < count && (i < STALLS_SHOWN || shows_all); i++) {
        fputs(text.size ? "\n" : "", out);
        text.size = 0;
        stall_describe(&diagnosis->job, &BUFFER_ITEMS(&diagnosis->stalls.each, struct stall)[i],
                       &text);
        print_wrapped(out, "", "%s", (const char *)text.data);
    }
    if (count > STALLS_SHOWN && !shows_all)
        fprintf(out, "\n...and %zu more operations are stuck (--all shows them)\n",
                count - STALLS_SHOWN);
    buffer_free(&text);
}

static void print_odd_ones(FILE *out, const struct diagnosis *diagnosis)
{
    const struct state_group *usual = BUFFER_ITEMS(&diagnosis->groups, struct state_group);
    bool has_odd = false, has_communicators = diagnosis->job.communicators.size;
    size_t states = 0;
    BUFFER_FOR_EACH(const struct state_group, group, &diagnosis->groups)
        usual = usual->is_odd ? group : usual;
    BUFFER_FOR_EACH(const struct state_group, group, &diagnosis->groups) {
        states += !group->is_bystander;
        if (!group->is_odd)
            continue;
        has_odd = true;
        fputs("The odd one out is ", out);
        print_members(out, &diagnosis->job, group);
        bool is_by_count = !has_communicators && group->nccl_kernels != usual->nccl_kernels;
        if (is_by_count)
            fprintf(out, ": it launched %s NCCL kernels where the others launched %s, and is ",
                    format_count(group->nccl_kernels).text, format_count(usual->nccl_kernels).text);
        else
            fputs(": it is ", out);
        print_plain(out, group->state);
        fputs(is_by_count ? ".\nThese traces have no communicators, so that count misleads if the "
                            "ranks form groups.\n"
                          : ".\n",
              out);
    }
    if (!diagnosis->is_anyone_blocked)
        fputs("Nobody is blocked in CUDA or in NCCL.\n", out);
    else if (!has_odd && has_communicators)
        fputs("No operation of NCCL's has waited for a second for any of these ranks.\n", out);
    else if (!has_odd)
        fputs(states == 1
                  ? "All are in the same state. If they wait, it may be for a rank that left no "
                    "trace.\n"
                  : "No state is shared by most of them, so none stands out.\n",
              out);
}

static void print_groups(FILE *out, const struct diagnosis *diagnosis)
{
    fputs("\n  Processes  NCCL kernels  State\n", out);
    BUFFER_FOR_EACH(const struct state_group, group, &diagnosis->groups) {
        fprintf(out, "%11zu  %12s  ", BUFFER_COUNT(&group->members, size_t),
                format_count(group->nccl_kernels).text);
        print_plain(out, group->state);
        fputs(": ", out);
        print_members(out, &diagnosis->job, group);
        fputs(group->is_bystander ? ", which launched nothing\n" : "\n", out);
    }
}

void hang_print_text(FILE *out, const struct hang_report *report)
{
    bool has_several = BUFFER_COUNT(&report->hang.processes, struct process_state) > 1;
    bool has_stalls = report->diagnosis.stalls.each.size;
    if (has_stalls)
        print_stalls(out, &report->diagnosis, report->shows_all);
    else if (has_several)
        print_odd_ones(out, &report->diagnosis);
    if (has_several)
        print_groups(out, &report->diagnosis);
    size_t shown = 0;
    for (int odd_ones = 1; odd_ones >= 0; odd_ones--) {
        BUFFER_FOR_EACH(const struct state_group, group, &report->diagnosis.groups) {
            size_t count = report->shows_all ? BUFFER_COUNT(&group->members, size_t) : 1;
            if (group->is_odd != odd_ones ||
                ((shown++ >= GROUPS_SHOWN || group->is_bystander) && !report->shows_all))
                continue;
            for (size_t i = 0; i < count; i++) {
                fputs(has_several || has_stalls ? "\n" : "", out);
                print_process(out, report, process_in_group(report, group, i));
            }
        }
    }
}
