// What the model can work out only once its process has ended.
#include "analysis/model/model.h"

#include <math.h>
#include <stdio.h>

// Untimed work is taken to overlap as the timed work did, and to be where the model ran it.
static void finish_devices(struct model *model)
{
    double measured_ns = (double)model->catalog->measured_ns, busy_ns = 0, guessed_ns = 0;
    for (unsigned i = 0; i < MAX_DEVICES; i++) {
        // The last gap runs on to the process's exit, long after its work has ended.
        uint64_t until_ns = queues_device_until(&model->queues, i) % NOT_KNOWN_NS;
        device_finish(&model->devices[i],
                      min_u64(max_u64(until_ns, model->last_call_ns), model->process->end_ns));
        busy_ns += (double)device_usage_between(&model->devices[i], 0, UINT64_MAX).measured.busy_ns;
        guessed_ns += (double)device_guessed_busy_ns(&model->devices[i], 0, UINT64_MAX);
    }
    double untimed_ns =
        fmax(0, model->work.total_ns - measured_ns) * (measured_ns > 0 ? busy_ns / measured_ns : 1);
    for (struct device *device = model->devices; device < model->devices + MAX_DEVICES; device++) {
        double share = guessed_ns > 0
                           ? (double)device_guessed_busy_ns(device, 0, UINT64_MAX) / guessed_ns
                           : (double)device_usage_between(device, 0, UINT64_MAX).measured.busy_ns /
                                 fmax(busy_ns, 1);
        // What is still queued when a cut or a segment ends runs after it.
        uint64_t until_ns =
            queues_device_until(&model->queues, (unsigned)(device - model->devices)) % NOT_KNOWN_NS;
        device->untimed_busy_ns = totals_whole(
            untimed_ns * share - (double)(until_ns - min_u64(until_ns, device->until_ns)));
        device->has_every_call = model->has_every_call;
    }
}

static void name_marker(struct model *model, const struct marker *marker)
{
    const struct catalog *catalog = model->catalog;
    bool is_copy = !marker->is_range && catalog_group(catalog, marker->row)->table == TABLE_COPIES;
    snprintf(model->steps.marker, sizeof model->steps.marker, "%s%s", is_copy ? "Memcpy " : "",
             (marker->is_range ? catalog_row(catalog, TABLE_RANGES, marker->row)
                               : catalog_group_row(catalog, marker->row))
                 ->name);
}

static void find_late_warm_up(struct model *model, const struct marker *marker)
{
    uint64_t start_ns = marker->is_range ? 0 : sites_loop_start_ns(&model->sites, marker->row);
    BUFFER_FOR_EACH(const struct phase_span, span, &model->phases.spans)
        if (span->phase == PHASE_WARM_UP && span->from_ns < start_ns && start_ns < span->to_ns)
            model->late_warm_up = (struct phase_span){start_ns, span->to_ns, PHASE_WARM_UP};
}

static void finish_steps(struct model *model)
{
    const struct process_facts *process = model->process;
    uint64_t done_ns = model->last_call_ns;
    for (unsigned i = 0; i < MAX_DEVICES; i++)
        done_ns = max_u64(done_ns, queues_device_until(&model->queues, i) % NOT_KNOWN_NS);
    struct working_time working = {model->first_launch_ns ?: process->end_ns,
                                   min_u64(done_ns, process->end_ns), model->queues.launches,
                                   model->starts_midway ||
                                       process->recorded_from_ns > process->start_ns};
    model->phases.until_ns = process->recorded_from_ns;
    if (!working.starts_midway)
        phases_extend(&model->phases, PHASE_START_UP, working.first_ns);
    struct marker *marker = steps_choose_marker(&model->markers, working.launches, &model->steps);
    if (marker)
        steps_split(marker, working, &model->phases, &model->steps);
    else
        phases_extend(&model->phases, PHASE_STEADY, working.last_ns);
    phases_extend(&model->phases, PHASE_END, process->end_ns);
    if (!marker)
        return;
    struct device_usage steady = model_usage_in(model, PHASE_STEADY);
    causes_add(&steady.measured.idle, &steady.estimated.idle);
    steps_explain_slowest(marker, &steady.measured.idle,
                          phases_total_ns(&model->phases, PHASE_STEADY), &model->steps);
    name_marker(model, marker);
    find_late_warm_up(model, marker);
    model->steps.ends_on_host = model->work.total_ns <= 0;
    model->step_series = &marker->series;
}

void model_finish(struct model *model)
{
    const struct total *calls = &model->catalog->all_calls;
    model->has_every_call = calls->dropped <= calls->count / 1000;
    model->work = estimate_all(model->catalog);
    model_end_blind_time(model, model->process->end_ns);
    queues_finish(&model->queues, model->process->end_ns);
    finish_devices(model);
    finish_steps(model);
}

struct device_usage model_usage_in(const struct model *model, enum phase phase)
{
    struct device_usage sum = {0};
    for (const struct device *device = model->devices; device < model->devices + MAX_DEVICES;
         device++) {
        if (!device_has_work(device))
            continue;
        BUFFER_FOR_EACH(const struct phase_span, span, &model->phases.spans) {
            struct device_usage usage =
                span->phase == phase ? device_usage_between(device, span->from_ns, span->to_ns)
                                     : (struct device_usage){0};
            device_usage_add(&sum, &usage);
        }
    }
    return sum;
}

void model_free(struct model *model)
{
    host_free(&model->host);
    sites_free(&model->sites);
    samples_free(&model->samples);
    queues_free(&model->queues);
    markers_free(&model->markers);
    phases_free(&model->phases);
    map_free(&model->open_ranges);
    for (size_t i = 0; i < MAX_DEVICES; i++)
        device_free(&model->devices[i]);
}
