#include "analysis/summary/summarizer.h"

#include "analysis/endings/endings.h"
#include "base/settings/ranks.h"

static void take_event(void *state, const struct model *model, const struct activity *launch)
{
    struct summarizer *summarizer = state;
    if (launch->event->kind == EVENT_OF_CALL && is_work(launch))
        summarizer->late_launches_ns[summarizer->launches++ % MOST_LAUNCHES_AFTER] =
            launch->event->time_ns;
    const struct verdicts *verdicts = verdicts_on(launch);
    for (size_t i = 0; UNLIKELY(launch->host_gap_ns) && i < verdicts->count; i++) {
        // These places are the calls around a gap, and not the sampled line.
        struct verdict verdict = verdicts->each[i].verdict;
        verdict.stack = 0;
        struct cost cost = {totals_whole(verdicts->each[i].share * (double)launch->host_gap_ns),
                            .count = i == 0};
        costs_add(&summarizer->host_gaps,
                  &(struct claim){culprit_of_gap(model, launch, &verdict),
                                  .device = (uint8_t)launch->device, .cost = cost});
    }
}

// Work that was never timed in any shape of its own has no mean, but it was over by the time that
// its stream was next seen to move. Work may also have filled the time that was not recorded. No
// device is busier than all the time, though.
static uint64_t busy_error_ns(const struct model *model, unsigned device,
                              const struct device_usage *usage)
{
    const struct work_estimate *work = &model->work;
    uint64_t error_ns = totals_whole(
        work->total_ns > 0 ? (double)usage_busy_ns(usage) * work->error_ns / work->total_ns : 0);
    uint64_t unrecorded_ns = model->catalog->all_calls.unrecorded ? usage_unknown_ns(usage) : 0;
    return error_ns + min_u64(model->queues.devices[device].unbounded_ns + unrecorded_ns,
                              usage->unmeasured_ns - usage->estimated.busy_ns);
}

static void add_device_time(const struct summarizer *summarizer, const struct model *model,
                            unsigned device, struct process_summary *process)
{
    struct device_time *time = MUST_PUSH(&process->device_times, struct device_time);
    time->device = device;
    time->stay = stay_on_device(model, device);
    time->usage = device_usage_between(&model->devices[device], 0, UINT64_MAX);
    time->busy_error_ns = busy_error_ns(model, device, &time->usage);
    time->is_estimate = model->catalog->timed_operations < model->catalog->operations;
    struct buffer gaps = {0};
    BUFFER_FOR_EACH(const struct claim, gap, &summarizer->host_gaps.claims)
        if (gap->device == device)
            *MUST_PUSH(&gaps, struct claim) = *gap;
    time->place_count = claims_places(&gaps, model, time->places, GAP_PLACES, NULL);
    buffer_free(&gaps);
}

static void sum_up_phases(const struct model *model, struct process_figures *figures)
{
    BUFFER_FOR_EACH(const struct phase_span, span, &model->phases.spans) {
        struct phase_summary *phase = &figures->phases[span->phase];
        uint64_t ns = span->to_ns - span->from_ns;
        phase->count++;
        phase->ns += ns;
        if (ns > phase->longest_ns) {
            phase->longest_ns = ns;
            phase->longest_from_ns = span->from_ns;
        }
    }
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        figures->phases[phase].usage = model_usage_in(model, phase);
    figures->working_ns = figures->phases[PHASE_WARM_UP].ns + figures->phases[PHASE_STEADY].ns +
                          figures->phases[PHASE_PAUSE].ns;
}

// What follows the last launch is the program's exit. A count of folded calls is noted a little
// after them, so without a later launch it cannot be told from that.
static void mark_steady_calls(const struct model *model)
{
    uint64_t steady_ns = 0;
    BUFFER_FOR_EACH(const struct phase_span, span, &model->phases.spans)
        steady_ns = steady_ns ?: (span->phase == PHASE_STEADY ? span->from_ns : 0);
    BUFFER_FOR_EACH(struct total, row, &model->catalog->tables[TABLE_CALLS].rows) {
        bool is_late = row->last_ns > model->catalog->last_launch_ns;
        row->steady_processes =
            (is_late ? row->last_before_launch_ns : row->last_ns) >= steady_ns ||
            (row->folded && row->count >= model->steps.count && is_late);
    }
}

static void sum_up_memory(struct leaks *leaks, struct process_figures *figures,
                          struct grand_totals *grand)
{
    leaks_finish(leaks);
    struct leak_totals totals = leaks_add_up(leaks);
    grand->unfreed_bytes = totals.leaked.bytes;
    grand->kept_bytes = totals.kept.bytes;
    grand->memory_errors = totals.bad_frees + totals.lacks;
    grand->folded_changes = leaks->folded_changes;
    figures->peak_bytes = grand->peak_bytes = leaks->replay.allocations.peak_bytes;
}

static int compare_lines(const void *a, const void *b)
{
    const struct rank_line *first = a, *second = b;
    return compare_u64(second->ns, first->ns) ?: compare_u64(first->key, second->key);
}

static void keep_costliest_lines(const struct hotspots *table, struct buffer *lines)
{
    BUFFER_FOR_EACH(const struct hotspot, row, &table->rows) {
        struct rank_line *line = MUST_PUSH(lines, struct rank_line);
        *line = (struct rank_line){row->key, .ns = row->sums.ns + row->sums.idle_ns};
        memcpy(&line->frames, row->frames, sizeof line->frames);
        if (lines->size > RANK_LINES * sizeof *line) {
            BUFFER_SORT(lines, struct rank_line, compare_lines);
            lines->size -= sizeof *line;
        }
    }
    BUFFER_SORT(lines, struct rank_line, compare_lines);
}

static uint64_t late_launch_ns(const struct summarizer *summarizer, const struct model *model)
{
    const uint64_t few_steps = 3 * model->steps.launches;
    uint64_t back = min_u64(few_steps ?: UINT64_MAX, MOST_LAUNCHES_AFTER);
    return summarizer->launches < back
               ? 0
               : summarizer->late_launches_ns[(summarizer->launches - back) % MOST_LAUNCHES_AFTER];
}

static void end(void *state, struct model *model)
{
    struct summarizer *summarizer = state;
    const struct catalog *catalog = model->catalog;
    struct summary *part = &summarizer->part;
    struct process_summary *process = MUST_PUSH(&part->processes, struct process_summary);
    struct process_figures *figures = &process->figures;
    process->facts = process_copy(model->process);
    part->grand.all = catalog->all_calls;
    part->grand.dropped_events = catalog->dropped_events;
    part->grand.cost = catalog->cost;
    figures->steps = model->steps;
    figures->calls = catalog->all_calls.count;
    figures->launches = catalog->operations;
    BUFFER_FOR_EACH(const struct total, row, &catalog->tables[TABLE_KERNELS].rows)
        figures->collective_ns += row->is_collective ? totals_whole(row->device_ns) : 0;
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        if (device_has_work(&model->devices[device]))
            add_device_time(summarizer, model, device, process);
    sum_up_phases(model, figures);
    mark_steady_calls(model);
    sum_up_memory(&summarizer->leaks, figures, &part->grand);
    rules_conclude(&summarizer->rules, model, &part->findings);
    growing_memory_conclude(&summarizer->leaks, model, &part->findings);
    for (enum grouping grouping = 0; grouping < SUMMARY_GROUPINGS; grouping++)
        charges_conclude(&summarizer->charges, model, grouping, &part->hotspots[grouping]);
    slow_ranges_conclude(&summarizer->slow_ranges, model, &part->slow_ranges);
    endings_conclude(&summarizer->hang, model, &part->findings);
    out_of_memory_conclude(&summarizer->leaks, model, late_launch_ns(summarizer, model),
                           &part->findings);
    summarizer->launches = 0;
    process->rank = hang_current(&summarizer->hang)->rank;
    hang_current(&summarizer->hang)->rank = (struct rank){0};
    if (process->rank.number != NO_RANK || process->rank.memberships.size)
        keep_costliest_lines(&part->hotspots[BY_LINE], &process->rank.lines);
}

// The tables are taken over and not copied, so no other pass may still need them.
static void release(void *state, struct model *model)
{
    struct summarizer *summarizer = state;
    memcpy(summarizer->part.tables, model->catalog->tables, sizeof summarizer->part.tables);
    memset(model->catalog->tables, 0, sizeof summarizer->part.tables);
    if (!summary_add(&summarizer->summary, &summarizer->part))
        out_of_memory();
    leaks_free(&summarizer->leaks);
    hang_free(&summarizer->hang);
    costs_free(&summarizer->host_gaps);
}

void summarizer_add_passes(struct summarizer *summarizer, struct analysis *analysis)
{
    leaks_add_passes(&summarizer->leaks, analysis);
    analysis_add_pass(analysis, ranges_pass(&summarizer->ranges));
    analysis_add_pass(analysis, slow_ranges_pass(&summarizer->slow_ranges));
    analysis_add_pass(analysis, charges_pass(&summarizer->charges));
    summarizer->hang.skips_last_calls = true;
    analysis_add_pass(analysis, hang_pass(&summarizer->hang));
    analysis_add_pass(analysis, rules_pass(&summarizer->rules));
    analysis_add_pass(analysis,
                      (struct pass){summarizer, READS_EVENTS, .event = take_event, end, release});
}

void summarizer_finish(struct summarizer *summarizer, const struct analysis *analysis)
{
    struct grand_totals *grand = &summarizer->summary.grand;
    grand->unstored += analysis->reader.unstored_calls;
    grand->all.count += analysis->reader.unstored_calls;
    grand->all.dropped += analysis->reader.unstored_calls;
}
