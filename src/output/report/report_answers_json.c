#include "analysis/summary/stragglers.h"
#include "output/json.h"
#include "output/report/report.h"
#include "output/text.h"

#include <inttypes.h>

static void print_place(FILE *out, const struct place *place)
{
    json_text(out, "subject", place->subject);
    json_text(out, "range", place->range);
    fputs(", \"stack\": [", out);
    for (size_t i = 0; i < PLACE_FRAMES && place->frames[i].function[0]; i++) {
        fprintf(out, "%s{\"line\": %" PRIu64, i ? ", " : "", place->frames[i].line);
        json_text(out, "function", place->frames[i].function);
        json_text(out, "file", place->frames[i].file);
        fputc('}', out);
    }
    fputc(']', out);
}

static void print_split(FILE *out, const char *key, const struct time_split *split)
{
    fprintf(out, ", \"%s\": {\"busy\": %" PRIu64, key, split->busy_ns);
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        json_number(out, cause_keys[i], split->idle.ns[i]);
    fputc('}', out);
}

void print_device_time_json(FILE *out, const struct device_time *time)
{
    json_number(out, "span_ns", time->span_ns);
    json_number(out, "busy_ns", time->busy_ns);
    json_number(out, "busy_error_ns", time->busy_error_ns);
    json_number(out, "unmeasured_ns", time->unmeasured_ns);
    json_flag(out, "estimated", time->is_estimate);
    if (time->span_ns)
        fprintf(out, ", \"busy_share\": %.4f", (double)time->busy_ns / (double)time->span_ns);
    print_split(out, "measured_ns", &time->measured);
    print_split(out, "estimated_ns", &time->estimated);
    fputs(", \"host_gaps\": [", out);
    for (size_t i = 0; i < time->place_count; i++) {
        fprintf(out, "%s{\"idle_ns\": %" PRIu64, i ? ", " : "", time->places[i].cost_ns);
        json_number(out, "count", time->places[i].count);
        print_place(out, &time->places[i]);
        fputc('}', out);
    }
    fputc(']', out);
}

void print_steps_json(FILE *out, const struct process_summary *process)
{
    const struct step_summary *steps = &process->figures.steps;
    json_number(out, "collectives", process->figures.collectives);
    json_number(out, "collective_ns", process->figures.collective_ns);
    json_number(out, "peak_bytes", process->figures.peak_bytes);
    if (!steps->count) {
        json_text(out, "steps", NULL);
        return;
    }
    fprintf(out, ", \"steps\": {\"count\": %" PRIu64, steps->count);
    json_text(out, "source", steps->is_range ? "range" : "launches");
    json_text(out, "marker", steps->marker);
    json_number(out, "launches", steps->launches);
    json_number(out, "median_ns", steps->median_ns);
    json_number(out, "p25_ns", steps->low_quartile_ns);
    json_number(out, "p75_ns", steps->high_quartile_ns);
    struct time_split later = {.busy_ns = steps->total_ns - steps->first.duration_ns};
    for (size_t i = 0; i < CAUSE_COUNT; i++) {
        later.idle.ns[i] = steps->idle.ns[i] - steps->first.idle.ns[i];
        later.busy_ns -= min_u64(later.busy_ns, later.idle.ns[i]);
    }
    if (BUFFER_COUNT(&process->device_times, struct device_time) == 1)
        print_split(out, "after_first_ns", &later);
    fputs(", \"slowest\": [", out);
    for (size_t i = 0; i < SLOW_STEPS && steps->slowest[i].duration_ns; i++) {
        const struct step *step = &steps->slowest[i];
        enum cause cause = slow_step_cause(steps, step);
        fprintf(out, "%s{\"number\": %" PRIu64, i ? ", " : "", step->number);
        json_number(out, "at_ns", step->start_ns - process->facts.start_ns);
        json_number(out, "duration_ns", step->duration_ns);
        json_text(out, "cause", cause == CAUSE_COUNT ? "busy" : cause_keys[cause]);
        fputc('}', out);
    }
    fputs("]}", out);
}

static void print_finding(FILE *out, const struct finding *finding)
{
    const struct rule *rule = rules[finding->rule];
    fprintf(out, "\n    {\"rule\": \"%s\"", rule->name);
    json_text(out, "title", rule->title);
    json_number(out, "cost_ns", finding->cost_ns);
    fprintf(out, ", \"share\": %.4f",
            (double)finding->cost_ns /
                (double)max_u64(max_u64(finding->among_ns, finding->cost_ns), 1));
    json_number(out, "count", finding->count);
    json_number(out, "processes", finding->processes);
    json_text(out, "evidence", finding->evidence);
    json_text(out, "remedy", rule->remedy);
    print_place(out, &finding->place);
    if (finding->lacks_stack && rule->stacks_mode)
        fprintf(out, ", \"setting\": \"CUTRACE_STACKS=%s\"}", rule->stacks_mode);
    else
        fputs(", \"setting\": null}", out);
}

void print_answers_json(FILE *out, const struct summary *summary)
{
    fputs("  \"findings\": [", out);
    BUFFER_FOR_EACH(const struct finding, finding, &summary->findings) {
        fputs(json_comma(finding, &summary->findings), out);
        print_finding(out, finding);
    }
    fputs("],\n  \"stragglers\": [", out);
    struct buffer stragglers = {0};
    stragglers_find(summary, &stragglers);
    BUFFER_FOR_EACH(const struct straggler, slow, &stragglers) {
        fprintf(out, "%s{\"rank\": %" PRId64, json_comma(slow, &stragglers),
                slow->process->facts.rank);
        json_text(out, "host", slow->process->facts.host);
        json_number(out, "own_ns", slow->own_ns);
        json_number(out, "usual_ns", slow->usual_ns);
        json_flag(out, "per_step", slow->is_per_step);
        fputc('}', out);
    }
    buffer_free(&stragglers);
    fputs("],\n", out);
}
