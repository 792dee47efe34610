#include "base/settings/ranks.h"
#include "output/stack_format.h"
#include "output/state/hang.h"
#include "output/text.h"

#include <inttypes.h>

enum {
    NAME_WIDTH = 70,
    INDENT = 13,
    THREADS_SHOWN = 16,
    GROUPS_SHOWN = 6,
    SPANS_SHOWN = 12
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
    print_plain(out, process->summary);
    fputs(".\n", out);
    if (process->calls.size)
        print_calls(out, report, process);
    else if (strcmp(process->summary, STATE_NOT_BLOCKED) == 0)
        fputs("No call is in flight, so if it is waiting, the wait is outside CUDA.\n", out);
    if (process->streams.size)
        fputs("\nEach stream's oldest unfinished operation\n", out);
    BUFFER_FOR_EACH(const struct unfinished_stream, stream, &process->streams)
        print_stream(out, process, stream);
    print_last_calls(out, report, process);
}

// Such as "ranks 0-16, 18-63".
static void print_members(FILE *out, const struct hang_report *report,
                          const struct state_group *group)
{
    size_t count = BUFFER_COUNT(&group->members, size_t), spans = 0;
    bool has_ranks =
        !group->is_bystander && process_in_group(report, group, 0)->facts.rank != NO_RANK;
    fputs(has_ranks ? (count > 1 ? "ranks " : "rank ") : (count > 1 ? "processes " : "process "),
          out);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        const struct process_facts *facts = &process_in_group(report, group, first)->facts;
        while (has_ranks && last + 1 < count &&
               process_in_group(report, group, last + 1)->facts.rank <=
                   process_in_group(report, group, last)->facts.rank + 1)
            last++;
        if (spans++ == SPANS_SHOWN) {
            fprintf(out, " and %zu more", count - first);
            return;
        }
        fprintf(out, "%s%" PRId64, first ? ", " : "",
                has_ranks ? facts->rank : (int64_t)facts->pid);
        if (has_ranks && process_in_group(report, group, last)->facts.rank > facts->rank)
            fprintf(out, "-%" PRId64, process_in_group(report, group, last)->facts.rank);
    }
}

static void print_verdict(FILE *out, const struct hang_report *report)
{
    const struct state_group *usual = BUFFER_ITEMS(&report->groups, struct state_group);
    while (usual->is_odd)
        usual++;
    bool has_odd = false;
    size_t states = 0;
    BUFFER_FOR_EACH(const struct state_group, group, &report->groups) {
        states += !group->is_bystander;
        if (!group->is_odd)
            continue;
        has_odd = true;
        fputs("The odd one out is ", out);
        print_members(out, report, group);
        fputs(": ", out);
        if (group->collectives != usual->collectives)
            fprintf(out, "it launched %s NCCL kernels where the others launched %s, and is ",
                    format_count(group->collectives).text, format_count(usual->collectives).text);
        else
            fputs("it is ", out);
        print_plain(out, group->summary);
        fputs(".\n", out);
    }
    if (!has_odd)
        fputs(states == 1
                  ? "All are in the same state. If they wait, it may be for a rank that left no "
                    "trace.\n"
                  : "No state is shared by most of them, so none stands out.\n",
              out);
    fputs("\n  Processes  NCCL kernels  State\n", out);
    BUFFER_FOR_EACH(const struct state_group, group, &report->groups) {
        fprintf(out, "%11zu  %12s  ", BUFFER_COUNT(&group->members, size_t),
                format_count(group->collectives).text);
        print_plain(out, group->summary);
        fputs(": ", out);
        print_members(out, report, group);
        fputs(group->is_bystander ? ", which launched nothing\n" : "\n", out);
    }
}

void hang_print_text(FILE *out, const struct hang_report *report)
{
    bool has_several = BUFFER_COUNT(&report->hang.processes, struct process_state) > 1;
    if (has_several)
        print_verdict(out, report);
    size_t shown = 0;
    for (int odd_ones = 1; odd_ones >= 0; odd_ones--) {
        BUFFER_FOR_EACH(const struct state_group, group, &report->groups) {
            size_t count = report->shows_all ? BUFFER_COUNT(&group->members, size_t) : 1;
            if (group->is_odd != odd_ones ||
                ((shown++ >= GROUPS_SHOWN || group->is_bystander) && !report->shows_all))
                continue;
            for (size_t i = 0; i < count; i++) {
                fputs(has_several ? "\n" : "", out);
                print_process(out, report, process_in_group(report, group, i));
            }
        }
    }
}
