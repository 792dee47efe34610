#include "base/settings/ranks.h"
#include "output/json.h"
#include "output/state/hang.h"

#include <inttypes.h>

void hang_print_calls_json(FILE *out, const struct process_state *process)
{
    fputs(", \"in_flight\": [", out);
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls) {
        fprintf(out, "%s{\"tid\": %d", json_comma(call, &process->calls), call->tid);
        json_text(out, "thread", call->thread);
        json_text(out, "call", call->call);
        json_flag(out, "callback", call->is_callback);
        json_number(out, "age_ns", age_ns(process, call->start_ns));
        json_text(out, "range", call->range);
        json_stack(out, "stack", call->stack);
        fputc('}', out);
    }
    fputc(']', out);
}

static void print_streams(FILE *out, const struct process_state *process)
{
    static const char *const certainties[] = {"unknown", "unfinished", "running"};
    fputs(", \"streams\": [", out);
    BUFFER_FOR_EACH(const struct pending_stream, stream, &process->streams) {
        fprintf(out, "%s{\"stream\": \"0x%" PRIx64 "\"", json_comma(stream, &process->streams),
                stream->handle);
        json_text(out, "state", certainties[stream->certainty]);
        json_number(out, "operations", stream->count);
        json_flag(out, "reaches_further_back", stream->reaches_further_back);
        json_text(out, "first", stream->first.name);
        json_number(out, "first_age_ns", age_ns(process, stream->first.start_ns));
        json_text(out, "last", stream->last.name);
        json_number(out, "last_age_ns", age_ns(process, stream->last.start_ns));
        json_text(out, "first_collective", stream->first_collective);
        fputc('}', out);
    }
    fputc(']', out);
}

static void print_process(FILE *out, const struct process_state *process)
{
    const struct process_facts *facts = &process->facts;
    fprintf(out, "{\"pid\": %" PRIu64, facts->pid);
    json_number_if(out, "rank", (uint64_t)facts->rank, facts->rank != NO_RANK);
    json_text(out, "host", facts->host);
    json_text(out, "path", facts->path);
    json_text(out, "ending", process_ending(facts));
    json_text(out, "state", process->summary);
    json_number(out, "collectives", process->collectives);
    hang_print_calls_json(out, process);
    print_streams(out, process);
    fputs(", \"threads\": [", out);
    BUFFER_FOR_EACH(const struct thread_state, thread, &process->threads) {
        fprintf(out, "%s{\"tid\": %d", json_comma(thread, &process->threads), thread->tid);
        json_text(out, "thread", thread->name);
        json_text(out, "last_call", thread->last_call);
        json_text(out, "last_kernel", thread->last_kernel);
        json_number_if(out, "idle_ns", age_ns(process, thread->last_end_ns), thread->last_call);
        json_text(out, "range", thread->range);
        fputc('}', out);
    }
    fputs("]}", out);
}

void hang_print_json(FILE *out, const struct hang_report *report)
{
    fputs("{\"processes\": [", out);
    BUFFER_FOR_EACH(const struct process_state, process, &report->hang.processes) {
        fprintf(out, "%s\n", json_comma(process, &report->hang.processes));
        print_process(out, process);
    }
    fputs("],\n\"groups\": [", out);
    BUFFER_FOR_EACH(const struct state_group, group, &report->groups) {
        fprintf(out, "%s\n{\"collectives\": %" PRIu64, json_comma(group, &report->groups),
                group->collectives);
        json_text(out, "state", group->summary);
        json_flag(out, "odd", group->is_odd);
        json_flag(out, "bystander", group->is_bystander);
        fputs(", \"processes\": [", out);
        BUFFER_FOR_EACH(const size_t, member, &group->members)
            fprintf(out, "%s%zu", json_comma(member, &group->members), *member);
        fputs("]}", out);
    }
    fputs("],\n\"odd_ranks\": [", out);
    const char *comma = "";
    BUFFER_FOR_EACH(const struct state_group, group, &report->groups) {
        for (size_t i = 0; group->is_odd && i < BUFFER_COUNT(&group->members, size_t); i++) {
            int64_t rank = process_in_group(report, group, i)->facts.rank;
            if (rank != NO_RANK) {
                fprintf(out, "%s%" PRId64, comma, rank);
                comma = ", ";
            }
        }
    }
    fputs("]}\n", out);
}
