// The report's phases and steps.
#include "output/report/report.h"
#include "output/short_names.h"
#include "output/table.h"
#include "output/terminal.h"

#include <inttypes.h>

enum {
    SLOW_STEPS_SHOWN = 3,
    NAME_WIDTH = 60
};

static char *describe_phase(const struct process_summary *process, enum phase which)
{
    const struct phase_summary *phase = &process->figures.phases[which];
    if (which != PHASE_PAUSE)
        return must_format("%s", phase_texts[which]);
    return must_format("%s: %s, the longest %s at %s", phase_texts[which],
                       format_count(phase->count).text,
                       format_long_duration(phase->longest_ns).text,
                       format_long_duration(phase->longest_from_ns - process->facts.start_ns).text);
}

static void print_phases(FILE *out, const char *owner, const struct process_summary *process)
{
    static const struct column columns[] = {{"Took", 0}, {"GPU busy", 1}, {0}};
    struct text_table table = {columns, .name_title = "Phase"};
    char *names[PHASE_COUNT], *heading = must_format("Phases%s", owner);
    for (enum phase which = 0; which < PHASE_COUNT; which++) {
        const struct phase_summary *phase = &process->figures.phases[which];
        names[which] = describe_phase(process, which);
        bool has_work = which >= PHASE_WARM_UP && which <= PHASE_PAUSE && phase->usage.span_ns;
        if (phase->ns)
            table_add(&table,
                      &(struct table_row){{format_long_duration(phase->ns),
                                           has_work ? format_percent(usage_busy_ns(&phase->usage),
                                                                     phase->usage.span_ns)
                                                    : cell_printf("-")},
                                          .name = names[which]});
    }
    fputc('\n', out);
    print_heading(out, heading);
    table_print(out, &table);
    free(heading);
    for (size_t i = 0; i < PHASE_COUNT; i++)
        free(names[i]);
}

static void print_steady_state(FILE *out, const struct process_summary *process)
{
    const struct device_usage *steady = &process->figures.phases[PHASE_STEADY].usage;
    uint64_t idle_ns = 0;
    struct buffer causes = {0};
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
        uint64_t part_ns = usage_idle_ns(steady, cause);
        idle_ns += part_ns;
        if (part_ns > steady->span_ns / 100)
            buffer_printf(&causes, "%s %s, %s", causes.size ? ";" : ":", cause_texts[cause],
                          format_percent(part_ns, steady->span_ns).text);
    }
    if (BUFFER_COUNT(&process->device_times, struct device_time) == 1 &&
        usage_unknown_ns(steady) <= steady->span_ns / 100)
        print_wrapped(out, "  ", "In the steady state, the GPU is idle for about %s of the time%s.",
                      format_percent(idle_ns, steady->span_ns).text,
                      causes.size ? (char *)causes.data : "");
    buffer_free(&causes);
}

static void print_slow_steps(FILE *out, const struct process_summary *process)
{
    static const struct column columns[] = {
        {"Step", 0}, {"At", 1}, {"Took", 0}, {"To median", 0}, {0}};
    const struct step_summary *steps = &process->figures.steps;
    struct text_table table = {columns, .name_title = "The extra time went to"};
    for (const struct step *step = steps->slowest; step < steps->slowest + SLOW_STEPS_SHOWN;
         step++) {
        double ratio = (double)step->duration_ns / (double)max_u64(steps->median_ns, 1);
        if (ratio >= 1.05)
            table_add(
                &table,
                &(struct table_row){
                    {format_count(step->number),
                     format_long_duration(step->start_ns - process->facts.start_ns),
                     format_long_duration(step->duration_ns), cell_printf("%.2fx", ratio)},
                    step->cause == CAUSE_COUNT ? "work on the device" : cause_texts[step->cause],
                    step->phase == PHASE_PAUSE ? "a pause" : NULL});
    }
    if (table.rows.size)
        table_print(out, &table);
}

void report_print_steps(FILE *out, const char *owner, const struct process_summary *process)
{
    const struct step_summary *steps = &process->figures.steps;
    if (!steps->count) {
        fputc('\n', out);
        print_wrapped(out, "", "No steps%s: %s. An NVTX range around each step would mark them.",
                      owner, no_steps_texts[steps->why_none] ?: "none was found");
        return;
    }
    print_phases(out, owner, process);
    char *heading =
        must_format("Steps%s: %s, with a median of %s and %s launch%s", owner,
                    format_count(steps->count).text, format_duration(steps->median_ns).text,
                    format_count(steps->launches).text, steps->launches == 1 ? "" : "es");
    char *marker = short_name(steps->marker, NAME_WIDTH);
    fputc('\n', out);
    print_heading(out, heading);
    print_wrapped(out, "  ", "Each starts with %s%s, and lasts until %s.",
                  steps->is_range ? "the range " : "", marker,
                  steps->ends_on_host ? "the next does, on the host: no work was timed"
                                      : "its work is done");
    free(heading);
    free(marker);
    print_steady_state(out, process);
    print_slow_steps(out, process);
}
