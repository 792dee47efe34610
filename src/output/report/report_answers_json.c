#include "analysis/memory/lacks.h"
#include "output/json.h"
#include "output/report/places.h"
#include "output/report/report.h"

static void print_place(struct json *json, const struct place *place)
{
    json_text_if_any(json, "subject", place->subject);
    json_text_if_any(json, "range", place->range);
    json_frames(json, place->frames);
    json_flag(json, "backward", place->is_backward);
    json_frame(json, "before_gap", &place->before_gap);
    json_text(json, "state",
              place->state ? sampled_state_name((enum sampled_state)place->state) : NULL);
}

static void print_split(struct json *json, const char *key, const struct time_split *split)
{
    json_object(json, key);
    json_number(json, "busy", split->busy_ns);
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        json_number(json, cause_keys[i], split->idle.ns[i]);
    json_end(json);
}

static void print_usage(struct json *json, const struct device_usage *usage)
{
    json_number(json, "span_ns", usage->span_ns);
    json_number(json, "busy_ns", usage_busy_ns(usage));
    json_number(json, "unmeasured_ns", usage->unmeasured_ns);
    print_split(json, "measured_ns", &usage->measured);
    print_split(json, "estimated_ns", &usage->estimated);
}

static void print_phases(struct json *json, const struct process_summary *process)
{
    json_array(json, "phases");
    for (enum phase which = 0; which < PHASE_COUNT; which++) {
        const struct phase_summary *phase = &process->figures.phases[which];
        if (!phase->count)
            continue;
        json_object(json, NULL);
        json_text(json, "name", phase_keys[which]);
        json_number(json, "count", phase->count);
        json_number(json, "duration_ns", phase->ns);
        json_number(json, "longest_ns", phase->longest_ns);
        json_number(json, "longest_at_ns", phase->longest_from_ns - process->facts.start_ns);
        print_usage(json, &phase->usage);
        json_end(json);
    }
    json_end(json);
}

void print_device_time_json(struct json *json, const struct device_time *time)
{
    const struct device_usage *usage = &time->usage;
    print_usage(json, usage);
    json_number(json, "busy_error_ns", time->busy_error_ns);
    json_flag(json, "estimated", time->is_estimate);
    json_number(json, "shared_with", time->stay.others);
    json_number(json, "shared_ns", time->stay.shared_ns);
    if (usage->span_ns)
        json_fixed(json, "busy_share", (double)usage_busy_ns(usage) / (double)usage->span_ns, 4);
    json_array(json, "host_gaps");
    for (size_t i = 0; i < time->place_count; i++) {
        json_object(json, NULL);
        json_number(json, "idle_ns", time->places[i].cost_ns);
        json_number(json, "count", time->places[i].count);
        print_place(json, &time->places[i]);
        json_end(json);
    }
    json_end(json);
}

void print_steps_json(struct json *json, const struct process_summary *process)
{
    const struct step_summary *steps = &process->figures.steps;
    json_number(json, "collectives", process->rank.nccl_kernels);
    json_number(json, "collective_ns", process->figures.collective_ns);
    json_number(json, "peak_bytes", process->figures.peak_bytes);
    print_phases(json, process);
    json_text(json, "no_steps", no_steps_texts[steps->why_none]);
    if (!steps->count) {
        json_null(json, "steps");
        return;
    }
    json_object(json, "steps");
    json_number(json, "count", steps->count);
    json_text_if_any(json, "source", steps->is_range ? "range" : "launches");
    json_text_if_any(json, "marker", steps->marker);
    json_number(json, "launches", steps->launches);
    json_number(json, "median_ns", steps->median_ns);
    json_number(json, "p25_ns", steps->low_quartile_ns);
    json_number(json, "p75_ns", steps->high_quartile_ns);
    json_number(json, "steady_count", steps->steady_count);
    json_text(json, "clock", steps->ends_on_host ? "host" : "device");
    const struct device_usage *steady = &process->figures.phases[PHASE_STEADY].usage;
    struct time_split later = {usage_busy_ns(steady), steady->measured.idle};
    causes_add(&later.idle, &steady->estimated.idle);
    if (BUFFER_COUNT(&process->device_times, struct device_time) == 1)
        print_split(json, "after_first_ns", &later);
    json_array(json, "slowest");
    for (size_t i = 0; i < SLOW_STEPS && steps->slowest[i].duration_ns; i++) {
        const struct step *step = &steps->slowest[i];
        json_object(json, NULL);
        json_number(json, "number", step->number);
        json_number(json, "at_ns", step->start_ns - process->facts.start_ns);
        json_number(json, "duration_ns", step->duration_ns);
        json_text(json, "cause", step->cause == CAUSE_COUNT ? "busy" : cause_keys[step->cause]);
        json_text(json, "phase", phase_keys[step->phase]);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

static void print_fault(struct json *json, const struct finding *finding)
{
    static const char *const novelties[] = {NULL, "place", "shape", "kernel"};
    json_flag(json, "certain", finding->fault[0]);
    json_text_if_any(json, "fault", finding->fault);
    json_frame(json, "source", &finding->source);
    json_number(json, "suspect_count", finding->suspect_count);
    json_array(json, "suspects");
    for (size_t i = 0; i < finding->suspect_count && i < MOST_SUSPECTS; i++) {
        const struct suspect *suspect = &finding->suspects[i];
        json_object(json, NULL);
        json_text(json, "name", suspect->name);
        json_frames(json, suspect->frames);
        json_number(json, "completed", suspect->completed);
        json_text(json, "new", novelties[suspect->novelty]);
        json_flag(json, "in_graph", suspect->is_in_graph);
        json_end(json);
    }
    json_end(json);
}

void print_finding_json(struct json *json, const struct finding *finding)
{
    const struct rule *rule = rules[finding->rule];
    json_object(json, NULL);
    json_text(json, "rule", rule->name);
    json_text_if_any(json, "title", rule->title);
    json_number(json, "cost_ns", finding->cost_ns);
    json_fixed(json, "share",
               (double)finding->cost_ns /
                   (double)max_u64(max_u64(finding->among_ns, finding->cost_ns), 1),
               4);
    json_text(json, "share_of", finding_whole(finding));
    json_number(json, "count", finding->count);
    json_number(json, "processes", finding->processes);
    json_number(json, "process", finding->process);
    json_array(json, "moments");
    for (size_t i = 0; i < MOST_MOMENTS && finding->moments[i].duration_ns; i++) {
        json_object(json, NULL);
        json_number(json, "at_ns", finding->moments[i].at_ns);
        json_number(json, "duration_ns", finding->moments[i].duration_ns);
        json_end(json);
    }
    json_end(json);
    json_text_if_any(json, "evidence", finding->evidence);
    json_text_if_any(json, "remedy", finding_remedy(finding));
    print_place(json, &finding->place);
    json_text(json, "no_line", no_line_texts[finding->why_no_line]);
    json_text(json, "setting",
              finding->why_no_line == NO_LINE_STACKS_OFF ? "CUTRACE_STACKS=auto" : NULL);
    json_flag(json, "ending", finding_is_ending(finding));
    if (finding->rule == RULE_out_of_memory)
        json_text(json, "case", lack_case_names[finding->lack_case]);
    if (finding->rule == RULE_device_fault)
        print_fault(json, finding);
    json_end(json);
}

void print_answers_json(struct json *json, const struct summary *summary)
{
    json_rows(json, "findings");
    BUFFER_FOR_EACH(const struct finding, finding, &summary->findings)
        print_finding_json(json, finding);
    json_end(json);
    print_ranks_json(json, summary);
}
