#include "base/settings/ranks.h"
#include "output/json.h"
#include "output/stack_format.h"
#include "output/state/hang.h"

void hang_print_calls_json(struct json *json, const struct process_state *process)
{
    json_array(json, "in_flight");
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls) {
        json_object(json, NULL);
        json_signed(json, "tid", call->tid);
        json_text_if_any(json, "thread", call->thread);
        json_text_if_any(json, "call", call->call);
        json_flag(json, "callback", call->is_callback);
        json_number(json, "age_ns", age_ns(process, call->start_ns));
        json_text_if_any(json, "range", call->range);
        json_stack(json, "stack", call->stack);
        json_end(json);
    }
    json_end(json);
}

static void print_streams(struct json *json, const struct process_state *process)
{
    static const char *const certainties[] = {"unknown", "unfinished", "running"};
    json_array(json, "streams");
    BUFFER_FOR_EACH(const struct unfinished_stream, stream, &process->streams) {
        json_object(json, NULL);
        json_address(json, "stream", stream->handle);
        json_text_if_any(json, "state", certainties[stream->certainty]);
        json_number(json, "operations", stream->count);
        json_flag(json, "reaches_further_back", stream->reaches_further_back);
        json_text_if_any(json, "first", stream->first.name);
        json_number(json, "first_age_ns", age_ns(process, stream->first.start_ns));
        json_text_if_any(json, "last", stream->last.name);
        json_number(json, "last_age_ns", age_ns(process, stream->last.start_ns));
        json_text_if_any(json, "first_collective", stream->first_collective);
        json_end(json);
    }
    json_end(json);
}

static void print_process(struct json *json, const struct process_state *process)
{
    const struct process_facts *facts = &process->facts;
    json_object(json, NULL);
    json_number(json, "pid", facts->pid);
    json_number_if(json, "rank", (uint64_t)facts->rank, facts->rank != NO_RANK);
    json_text_if_any(json, "host", facts->host);
    json_text_if_any(json, "path", facts->path);
    json_text_if_any(json, "ending", process_ending(facts));
    json_text_if_any(json, "state", process->summary);
    json_number(json, "collectives", process->collectives);
    hang_print_calls_json(json, process);
    print_streams(json, process);
    json_array(json, "threads");
    BUFFER_FOR_EACH(const struct thread_state, thread, &process->threads) {
        json_object(json, NULL);
        json_signed(json, "tid", thread->tid);
        json_text_if_any(json, "thread", thread->name);
        json_text_if_any(json, "last_call", thread->last_call);
        json_text_if_any(json, "last_kernel", thread->last_kernel);
        json_number_if(json, "idle_ns", age_ns(process, thread->last_end_ns), thread->last_call);
        json_text_if_any(json, "range", thread->range);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

void hang_print_json(FILE *out, const struct hang_report *report)
{
    struct json *json = &(struct json){.file = out};
    json_object(json, NULL);
    json_rows(json, "processes");
    BUFFER_FOR_EACH(const struct process_state, process, &report->hang.processes)
        print_process(json, process);
    json_end(json);
    json_rows(json, "groups");
    BUFFER_FOR_EACH(const struct state_group, group, &report->groups) {
        json_object(json, NULL);
        json_number(json, "collectives", group->collectives);
        json_text_if_any(json, "state", group->summary);
        json_flag(json, "odd", group->is_odd);
        json_flag(json, "bystander", group->is_bystander);
        json_array(json, "processes");
        BUFFER_FOR_EACH(const size_t, member, &group->members)
            json_number(json, NULL, *member);
        json_end(json);
        json_end(json);
    }
    json_end(json);
    json_array(json, "odd_ranks");
    BUFFER_FOR_EACH(const struct state_group, group, &report->groups) {
        for (size_t i = 0; group->is_odd && i < BUFFER_COUNT(&group->members, size_t); i++) {
            int64_t rank = process_in_group(report, group, i)->facts.rank;
            if (rank != NO_RANK)
                json_signed(json, NULL, rank);
        }
    }
    json_end(json);
    json_end(json);
}
