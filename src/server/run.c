// What the page shows of all processes together: the report's answers, the ranks and the diff.
#include "output/json.h"
#include "output/report/report.h"
#include "output/text.h"
#include "server/view.h"

#include <inttypes.h>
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

static void print_heat(FILE *out, const char *key, const double values[COLUMNS], double unit)
{
    fprintf(out, ",\"%s\":[", key);
    for (size_t i = 0; i < COLUMNS; i++)
        fprintf(out, "%s%" PRIu64, i ? "," : "", totals_whole(values[i] / unit));
    fputc(']', out);
}

static void print_state(FILE *out, const struct view *view, const struct viewed_process *process,
                        const struct buffer *groups)
{
    BUFFER_FOR_EACH(const struct state_group, group, groups) {
        BUFFER_FOR_EACH(const size_t, member, &group->members) {
            const struct process_state *state =
                &BUFFER_ITEMS(&view->hang.processes, struct process_state)[*member];
            if (state->facts.pid == process->pid && state->facts.start_ns == process->start_ns) {
                json_text(out, "state", state->summary);
                json_flag(out, "odd", group->is_odd);
                return;
            }
        }
    }
    fputs(",\"state\":null,\"odd\":false", out);
}

static void print_ranks(FILE *out, const struct view *view)
{
    double span_ns = 1;
    for (size_t i = 0; i < view_process_count(view); i++)
        span_ns = fmax(span_ns, (double)offset_ns(view, view_process(view, i)) +
                                    (double)view_process(view, i)->duration_ns);
    struct buffer groups = {0};
    hang_group(&view->hang, &groups);
    fprintf(out, ",\"span_ns\":%.0f,\"ranks\":[", span_ns);
    for (size_t i = 0; i < view_process_count(view); i++) {
        const struct viewed_process *process = view_process(view, i);
        uint64_t start_ns = offset_ns(view, process);
        struct heat heat = heat_of(process, (double)start_ns, span_ns / COLUMNS);
        fprintf(out, "%s\n{\"offset_ns\":%" PRIu64, i ? "," : "", start_ns);
        print_state(out, view, process, &groups);
        print_heat(out, "launches", heat.launches, span_ns / COLUMNS / 1e9);
        print_heat(out, "own", heat.own_ns, span_ns / COLUMNS / 100);
        print_heat(out, "waiting", heat.collective_ns, span_ns / COLUMNS / 100);
        fputc('}', out);
    }
    fputc(']', out);
    BUFFER_FOR_EACH(struct state_group, group, &groups)
        buffer_free(&group->members);
    buffer_free(&groups);
}

static void print_answers(FILE *out, const char *key, const struct summary *summary)
{
    fprintf(out, ",\"%s\":{", key);
    report_print_processes_json(out, summary);
    print_answers_json(out, summary);
    fprintf(out, "\"total_calls\":%" PRIu64, summary->grand.all.count);
    json_number(out, "dropped", summary->grand.all.dropped);
    json_number(out, "unrecorded", summary->grand.all.unrecorded);
    fputc('}', out);
}

void view_print_run(FILE *out, const struct view *view)
{
    fputs("{\"problems\":[", out);
    for (size_t at = 0; at < view->problems.size;
         at += strlen((const char *)view->problems.data + at) + 1) {
        fputs(at ? "," : "", out);
        print_json(out, (const char *)view->problems.data + at);
    }
    fputc(']', out);
    json_text(out, "perfetto", view->perfetto);
    print_answers(out, "report", &view->reading.summary);
    print_answers(out, "base", &view->base);
    fprintf(out, ",\"diff\":%s", view->comparison ?: "null");
    print_ranks(out, view);
    fputc('}', out);
}
