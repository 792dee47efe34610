#include "base/settings/ranks.h"
#include "output/json.h"
#include "output/report/places.h"
#include "output/report/report.h"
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

static void print_graph(struct json *json, const struct unfinished_graph *graph)
{
    if (!graph->count) {
        json_null(json, "graph");
        return;
    }
    json_object(json, "graph");
    json_stack(json, "stack", graph->stack);
    json_array(json, "nodes");
    for (size_t i = 0; i < graph->count && i < NODES_SHOWN; i++) {
        json_object(json, NULL);
        json_text(json, "name", graph->nodes[i].name);
        json_number(json, "count", graph->nodes[i].count);
        json_stack(json, "stack", graph->nodes[i].stack);
        json_end(json);
    }
    json_end(json);
    json_number(json, "more_nodes", graph->count - min_u64(graph->count, NODES_SHOWN));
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
        json_number(json, "device", stream->device);
        json_stack(json, "stack", stream->stack);
        print_graph(json, &stream->graph);
        json_end(json);
    }
    json_end(json);
}

static void print_ranks(struct json *json, const char *key, const struct job *job,
                        const struct buffer *processes)
{
    json_array(json, key);
    BUFFER_FOR_EACH(const size_t, process, processes)
        json_number_if(json, NULL, (uint64_t)job_rank(job, *process)->number,
                       job_rank(job, *process)->number != NO_RANK);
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
    json_text_if_any(json, "state", process->rank.state);
    json_number(json, "collectives", process->rank.nccl_kernels);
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
        json_text(json, "state",
                  thread->sample.time_ns ? sampled_state_name(thread->sample.state) : NULL);
        json_stack(json, "stack", thread->python);
        json_end(json);
    }
    json_end(json);
    json_number_if(json, "gil_holder", (uint64_t)process->gil_holder, process->gil_holder);
    json_flag(json, "gil_deadlock", process->deadlocked_callback);
    json_flag(json, "device_fault", process->rank.has_faulted);
    json_end(json);
}

static void print_stall(struct json *json, const struct job *job, const struct stall *stall)
{
    json_object(json, NULL);
    json_address(json, "communicator", stall->communicator->id);
    print_members_json(json, stall->communicator);
    json_number(json, "sequence", stall->sequence);
    json_number(json, "age_ns", stall->age_ns);
    json_flag(json, "mismatch", stall_is_mismatch(stall));
    json_flag(json, "at_root", stall->has_root);
    json_array(json, "entered");
    BUFFER_FOR_EACH(const struct stall_party, party, &stall->parties) {
        const struct rank_operation *operation = party->operation;
        json_object(json, NULL);
        print_ranks(json, "ranks", job, &party->processes);
        json_text(json, "name", operation ? collective_name(operation->kind) : NULL);
        json_number_if(json, "bytes", operation ? operation->bytes : 0, operation);
        json_flag(json, "in_graph", operation && operation->is_in_graph);
        json_frames(json, party->frames->each);
        json_end(json);
    }
    json_end(json);
    print_ranks(json, "absent", job, &stall->absent);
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
    BUFFER_FOR_EACH(const struct state_group, group, &report->diagnosis.groups) {
        json_object(json, NULL);
        json_number(json, "collectives", group->nccl_kernels);
        json_text_if_any(json, "state", group->state);
        json_flag(json, "odd", group->is_odd);
        json_flag(json, "bystander", group->is_bystander);
        json_array(json, "processes");
        BUFFER_FOR_EACH(const size_t, member, &group->members)
            json_number(json, NULL, *member);
        json_end(json);
        json_end(json);
    }
    json_end(json);
    json_rows(json, "stuck");
    BUFFER_FOR_EACH(const struct stall, stall, &report->diagnosis.stalls.each)
        print_stall(json, &report->diagnosis.job, stall);
    json_end(json);
    json_flag(json, "circle", report->diagnosis.stalls.is_circle);
    json_array(json, "odd_ranks");
    BUFFER_FOR_EACH(const struct state_group, group, &report->diagnosis.groups) {
        for (size_t i = 0; group->is_odd && i < BUFFER_COUNT(&group->members, size_t); i++) {
            int64_t rank = process_in_group(report, group, i)->facts.rank;
            if (rank != NO_RANK)
                json_signed(json, NULL, rank);
        }
    }
    json_end(json);
    json_end(json);
}
