// The report's stragglers and communicators, as text and as JSON.
#include "analysis/ranks/traffic.h"
#include "analysis/summary/stragglers.h"
#include "base/settings/ranks.h"
#include "output/report/places.h"
#include "output/report/report.h"
#include "output/table.h"
#include "output/terminal.h"

#include <inttypes.h>

static void print_straggler(FILE *out, const struct straggler *slow)
{
    const struct process_facts *facts = &slow->process->facts;
    struct buffer text = {0};
    struct set texts = {0};
    buffer_printf(&text, "Straggler: %s %" PRId64 " on %s ",
                  facts->rank == NO_RANK ? "process" : "rank",
                  facts->rank == NO_RANK ? (int64_t)facts->pid : facts->rank, facts->host);
    if (slow->arrives_last)
        buffer_printf(&text, "comes last to its collectives, by %s in all, %s of the steady state",
                      format_long_duration(slow->late_ns).text,
                      format_percent(slow->late_ns, slow->process->rank.steady_ns).text);
    else
        buffer_printf(&text, "needs %s%s%s, where most need %s",
                      format_long_duration(slow->own_ns).text, slow->is_per_step ? " a step" : "",
                      slow->process->rank.nccl_kernels ? " outside NCCL" : "",
                      format_long_duration(slow->usual_ns).text);
    print_heading(out, must_have(text.data));
    if (slow->line)
        print_wrapped(out, "   Where: ", "%s", frame_text(&texts, slow->line->frames.each));
    buffer_free(&text);
    set_free(&texts);
}

void report_print_stragglers(FILE *out, const struct buffer *stragglers, size_t compared,
                             size_t rows)
{
    fputc('\n', out);
    if (!stragglers->size)
        print_wrapped(
            out, "",
            "No straggler: none of the %zu ranks holds the others up for 10%% of the time.",
            compared);
    for (size_t i = 0; i < BUFFER_COUNT(stragglers, struct straggler) && i < rows; i++)
        print_straggler(out, &BUFFER_ITEMS(stragglers, struct straggler)[i]);
}

static struct short_text if_timed(const struct traffic *traffic, struct short_text cell)
{
    return traffic->timed ? cell : cell_printf("-");
}

void report_print_communicators(FILE *out, const struct summary *summary, size_t rows)
{
    static const struct column columns[] = {
        {"Count", 0}, {"Bytes", 0}, {"Waiting", 0}, {"Transfer", 0}, {"Not hidden", 1},
        {"Bus/s", 2}, {0}};
    const struct job *job = &summary->diagnosis.job;
    struct text_table table = {columns, .name_title = "Operation"};
    struct set texts = {0};
    size_t shown = 0, hidden = 0;
    BUFFER_FOR_EACH(const struct communicator, communicator, &job->communicators) {
        struct traffic all[COLLECTIVE_KIND_COUNT];
        struct buffer members = {0};
        traffic_of(communicator, all, NULL);
        job_name_members(job, communicator, &members);
        for (const struct traffic *row = all; row < all + COLLECTIVE_KIND_COUNT; row++) {
            if (!row->count || shown++ >= rows) {
                hidden += row->count > 0;
                continue;
            }
            char *name =
                must_format("%s, %s (%06" PRIx64 ")", collective_name((uint64_t)(row - all)),
                            (char *)must_have(members.data), communicator->id & 0xffffff);
            table_add(&table,
                      &(struct table_row){
                          {format_count(row->count), format_bytes(row->bytes),
                           if_timed(row, format_duration(row->waiting_ns)),
                           if_timed(row, format_duration(row->transfer_ns)),
                           if_timed(row, format_duration(row->exposed_ns)),
                           if_timed(row, format_bytes(totals_whole(row->bus_bytes_per_second)))},
                          .name = set_add_text(&texts, name, strlen(name))});
            free(name);
        }
        buffer_free(&members);
    }
    if (shown) {
        fputc('\n', out);
        print_heading(
            out, "Communicators: a member's time, estimated from the operations that all timed");
        table_print(out, &table);
    }
    if (hidden)
        print_wrapped(out, "  ", "...and %zu more (`cutrace report --top 0` shows all)", hidden);
    set_free(&texts);
}

void print_members_json(struct json *json, const struct communicator *communicator)
{
    json_array(json, "ranks");
    BUFFER_FOR_EACH(const struct member, member, &communicator->members)
        json_number_if(json, NULL, (uint64_t)member->rank->number, member->rank->number != NO_RANK);
    json_end(json);
    json_number_if(json, "size", communicator->size, communicator->size);
}

static void print_communicator(struct json *json, const struct communicator *communicator)
{
    struct traffic all[COLLECTIVE_KIND_COUNT];
    traffic_of(communicator, all, NULL);
    json_object(json, NULL);
    json_address(json, "id", communicator->id);
    print_members_json(json, communicator);
    json_array(json, "operations");
    for (const struct traffic *row = all; row < all + COLLECTIVE_KIND_COUNT; row++) {
        if (!row->count)
            continue;
        json_object(json, NULL);
        json_text(json, "name", collective_name((uint64_t)(row - all)));
        json_number(json, "count", row->count);
        json_number(json, "bytes", row->bytes);
        json_number(json, "in_graphs", row->in_graphs);
        json_number(json, "timed", row->timed);
        json_number_if(json, "waiting_ns", row->waiting_ns, row->timed);
        json_number_if(json, "transfer_ns", row->transfer_ns, row->timed);
        json_number_if(json, "exposed_ns", row->exposed_ns, row->timed);
        json_number_if(json, "bus_bytes_per_second", totals_whole(row->bus_bytes_per_second),
                       row->timed);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

void print_ranks_json(struct json *json, const struct summary *summary)
{
    static const struct user_frames nowhere;
    struct buffer stragglers = {0};
    stragglers_find(summary, &stragglers);
    json_rows(json, "stragglers");
    BUFFER_FOR_EACH(const struct straggler, slow, &stragglers) {
        json_object(json, NULL);
        json_signed(json, "rank", slow->process->facts.rank);
        json_text_if_any(json, "host", slow->process->facts.host);
        json_number(json, "own_ns", slow->own_ns);
        json_number(json, "usual_ns", slow->usual_ns);
        json_flag(json, "per_step", slow->is_per_step);
        json_number(json, "late_ns", slow->late_ns);
        json_flag(json, "arrives_last", slow->arrives_last);
        json_frames(json, (slow->line ? &slow->line->frames : &nowhere)->each);
        json_end(json);
    }
    json_end(json);
    buffer_free(&stragglers);
    json_rows(json, "communicators");
    BUFFER_FOR_EACH(const struct communicator, communicator, &summary->diagnosis.job.communicators)
        print_communicator(json, communicator);
    json_end(json);
}
