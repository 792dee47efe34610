// What the page shows of all processes together: the report's answers, the ranks and the diff.
#include "output/json.h"
#include "output/report/report.h"
#include "server/view.h"

#include <math.h>

enum {
    COLUMNS = 96
};

struct heat {
    double launches[COLUMNS], own_ns[COLUMNS], collective_ns[COLUMNS];
};

// Machines have different clocks, so ranks line up by real time if all have it.
static uint64_t offset_ns(const struct view *view, const struct viewed_process *process)
{
    uint64_t earliest_ns = process->wall_ns;
    for (size_t i = 0; i < view_process_count(view); i++)
        earliest_ns = min_u64(earliest_ns, view_process(view, i)->wall_ns);
    return earliest_ns ? process->wall_ns - earliest_ns : 0;
}

// Work keeps the device busy after its launch, so a column's excess spills into the next.
static void spill(double ns[COLUMNS], double column_ns)
{
    for (size_t i = 0; i + 1 < COLUMNS; i++) {
        ns[i + 1] += fmax(ns[i] - column_ns, 0);
        ns[i] = fmin(ns[i], column_ns);
    }
}

static struct heat heat_of(const struct viewed_process *process, double start_ns, double column_ns)
{
    struct heat heat = {0};
    BUFFER_FOR_EACH(const struct cell, cell, &process->cells.all) {
        if (cell->key.kind != CELL_LAUNCH && cell->key.kind != CELL_TIMED)
            continue;
        const struct viewed_group *group =
            &BUFFER_ITEMS(&process->groups, struct viewed_group)[cell->key.row];
        size_t column = min_u64(
            totals_whole((start_ns + cell->key.bin * (double)cells_bin_ns(&process->cells)) /
                             column_ns -
                         0.5),
            COLUMNS - 1);
        double guess_ns = (double)cell->count * group->mean_ns;
        heat.launches[column] += cell->key.kind == CELL_LAUNCH ? (double)cell->count : 0;
        (group->is_collective ? heat.collective_ns : heat.own_ns)[column] +=
            cell->key.kind == CELL_LAUNCH ? guess_ns : (double)cell->sum - guess_ns;
    }
    spill(heat.own_ns, column_ns);
    spill(heat.collective_ns, column_ns);
    return heat;
}

static void print_heat(struct json *json, const char *key, const double values[COLUMNS],
                       double unit)
{
    json_array(json, key);
    for (size_t i = 0; i < COLUMNS; i++)
        json_number(json, NULL, totals_whole(values[i] / unit));
    json_end(json);
}

static void print_positions(struct json *json, const char *key, const struct buffer *positions)
{
    print_numbers(json, key, BUFFER_ITEMS(positions, size_t), BUFFER_COUNT(positions, size_t));
}

static void print_diagnosis(struct json *json, const struct diagnosis *diagnosis)
{
    const struct job *job = &diagnosis->job;
    struct buffer text = {0};
    json_array(json, "groups");
    BUFFER_FOR_EACH(const struct state_group, group, &diagnosis->groups) {
        json_object(json, NULL);
        job_name_ranks(job, &group->members, false, &text);
        print_text(json, "names", &text);
        json_text(json, "state", group->state);
        json_flag(json, "odd", group->is_odd);
        print_positions(json, "members", &group->members);
        json_end(json);
    }
    json_end(json);
    json_array(json, "stalls");
    BUFFER_FOR_EACH(const struct stall, stall, &diagnosis->stalls.each) {
        json_object(json, NULL);
        json_address(json, "communicator", stall->communicator->id);
        json_number(json, "age_ns", stall->age_ns);
        stall_describe(job, stall, &text);
        print_text(json, "text", &text);
        job_name_ranks(job, &stall->absent, false, &text);
        print_text(json, "absent", &text);
        print_positions(json, "waiting", &stall->waiting);
        json_end(json);
    }
    json_end(json);
    json_array(json, "members");
    BUFFER_FOR_EACH(const struct communicator, communicator, &job->communicators) {
        job_name_members(job, communicator, &text);
        print_text(json, NULL, &text);
    }
    json_end(json);
}

static void print_state(struct json *json, const struct diagnosis *diagnosis, size_t position)
{
    const struct state_group *own = NULL;
    BUFFER_FOR_EACH(const struct state_group, group, &diagnosis->groups)
        BUFFER_FOR_EACH(const size_t, member, &group->members)
            own = *member == position ? group : own;
    json_text(json, "state", own ? own->state : NULL);
    json_flag(json, "odd", own && own->is_odd);
}

static void print_ranks(struct json *json, const struct view *view)
{
    double span_ns = 1;
    for (size_t i = 0; i < view_process_count(view); i++)
        span_ns = fmax(span_ns, (double)offset_ns(view, view_process(view, i)) +
                                    (double)view_process(view, i)->duration_ns);
    const struct diagnosis *diagnosis = &view->summarizer.summary.diagnosis;
    json_fixed(json, "span_ns", span_ns, 0);
    json_rows(json, "ranks");
    for (size_t i = 0; i < view_process_count(view); i++) {
        const struct viewed_process *process = view_process(view, i);
        uint64_t start_ns = offset_ns(view, process);
        struct heat heat = heat_of(process, (double)start_ns, span_ns / COLUMNS);
        json_object(json, NULL);
        json_number(json, "offset_ns", start_ns);
        print_state(json, diagnosis, i);
        json_number(json, "blocked_ns",
                    job_rank(&diagnosis->job, i)->is_blocked ? process->blocked_ns : 0);
        print_heat(json, "launches", heat.launches, span_ns / COLUMNS / 1e9);
        print_heat(json, "own", heat.own_ns, span_ns / COLUMNS / 100);
        print_heat(json, "waiting", heat.collective_ns, span_ns / COLUMNS / 100);
        json_end(json);
    }
    json_end(json);
}

static void print_answers(struct json *json, const char *key, const struct summary *summary)
{
    json_object(json, key);
    report_print_processes_json(json, summary);
    print_answers_json(json, summary);
    json_number(json, "total_calls", summary->grand.all.count);
    json_number(json, "dropped", summary->grand.all.dropped);
    json_number(json, "unrecorded", summary->grand.all.unrecorded);
    json_end(json);
}

void view_print_run(FILE *out, const struct view *view)
{
    struct json *json = &(struct json){.file = out, .is_compact = true};
    json_object(json, NULL);
    json_array(json, "problems");
    for (size_t at = 0; at < view->problems.size;
         at += strlen((const char *)view->problems.data + at) + 1)
        json_text(json, NULL, (const char *)view->problems.data + at);
    json_end(json);
    json_text_if_any(json, "perfetto", view->perfetto);
    print_answers(json, "report", &view->summarizer.summary);
    print_answers(json, "base", &view->base->summarizer.summary);
    json_raw(json, "diff", view->comparison);
    print_ranks(json, view);
    print_diagnosis(json, &view->summarizer.summary.diagnosis);
    json_array(json, "files");
    BUFFER_FOR_EACH(const char *const, path, &view->sources.paths)
        json_text(json, NULL, *path);
    json_end(json);
    json_end(json);
}
