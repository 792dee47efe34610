// Starts an analysis for each process in a trace, and turns it into a part of the summary.
#include "analysis/model/model.h"

#include <stdio.h>
#include <stdlib.h>

static void start(struct reading *reading, const struct item *note, const char *path)
{
    struct analysis *analysis = reading->current = must_have(calloc(1, sizeof *analysis));
    analysis->listener = reading->listener;
    analysis->happenings = (struct happenings){.play = analysis_play, .context = analysis};
    analysis->process = must_push(&analysis->part.processes, sizeof *analysis->process);
    process_start(&analysis->process->facts, note, path);
    struct source_lines *lines = &analysis->leaks.stacks.lines;
    lines->is_off = reading->skips_lines;
    if (reading->debug_folders)
        buffer_append(&lines->folders, reading->debug_folders->data, reading->debug_folders->size);
    analysis->leaks.replay.view.wants_trends = true;
}

// Untimed work is taken to overlap, and to spread over the devices, as the timed work did.
static void conclude_devices(struct analysis *analysis, const struct trial *trial)
{
    double error_ns, estimate_ns = work_total(&analysis->work, &error_ns);
    bool is_estimate = analysis->timed_operations < analysis->operations;
    double scale =
        is_estimate && analysis->measured_ns ? estimate_ns / (double)analysis->measured_ns : 1;
    for (unsigned device = 0; device < MAX_DEVICES; device++) {
        struct idle *idle = &analysis->idle[device];
        // The last gap runs on to the process's exit, long after its work has ended.
        uint64_t until_ns = analysis->backlog.devices[device].until_ns;
        idle_finish(idle, max_u64(until_ns < NOT_KNOWN_NS ? until_ns : 0, analysis->last_call_ns));
        if (idle->until_ns > idle->first_ns) {
            struct device_time *time = must_push(&analysis->process->device_times, sizeof *time);
            *time = (struct device_time){device, idle->until_ns - idle->first_ns, idle->measured,
                                         idle->unmeasured_ns, .is_estimate = is_estimate};
            time->busy_ns =
                min_u64(time->span_ns, totals_whole(scale * (double)idle->measured.busy_ns));
            time->busy_error_ns =
                totals_whole(estimate_ns > 0 ? (double)time->busy_ns * error_ns / estimate_ns : 0);
            if (trial->has_every_call)
                time->estimated = idle_estimate(idle, time->busy_ns);
            time->place_count = suspects_places(&analysis->gap_enders[device], trial->naming,
                                                time->places, GAP_PLACES);
        }
        suspects_free(&analysis->gap_enders[device]);
    }
}

static void conclude_figures(struct analysis *analysis)
{
    struct process_figures *figures = &analysis->process->figures;
    struct step_summary *steps = &figures->steps;
    *steps = steps_finish(&analysis->steps);
    bool is_copy = steps->count && !steps->is_range &&
                   work_group_at(&analysis->work, steps->marker_row)->table ==
                       &analysis->part.tables[TABLE_COPIES];
    if (steps->count)
        snprintf(steps->marker, sizeof steps->marker, "%s%s", is_copy ? "Memcpy " : "",
                 steps->is_range
                     ? totals_at(&analysis->part.tables[TABLE_RANGES], steps->marker_row)->name
                     : analysis_group_name(analysis, steps->marker_row));
    figures->calls = analysis->part.grand.all.count;
    figures->launches = analysis->operations;
    uint64_t end_ns = analysis->last_call_ns;
    figures->working_ns =
        end_ns - min_u64(end_ns, (analysis->first_launch_ns ?: end_ns) + analysis->blind_ns);
    BUFFER_FOR_EACH(const struct total, row, &analysis->part.tables[TABLE_KERNELS].rows) {
        figures->collectives += row->is_collective ? row->count : 0;
        figures->collective_ns += row->is_collective ? totals_whole(row->device_ns) : 0;
    }
}

static void conclude_memory(struct analysis *analysis)
{
    struct grand_totals *grand = &analysis->part.grand;
    const struct replay *replay = &analysis->leaks.replay;
    BUFFER_FOR_EACH(const struct replayed_site, site, &replay->sites) {
        if (kind_class(site->kind) == CLASS_MEMORY)
            grand->unfreed_bytes += replay_select(replay, site).all.bytes;
        else if (kind_class(site->kind) == CLASS_INCIDENT)
            grand->memory_errors += site->tallies[CHANGE_MADE].count;
    }
    analysis->process->figures.peak_bytes = grand->peak_bytes = replay->allocations.peak_bytes;
    grand->folded_changes = replay->folded_changes;
}

// The first step is mostly start-up, which would make every share look small.
static uint64_t steady_ns(const struct process_figures *figures)
{
    const struct step_summary *steps = &figures->steps;
    return steps->count ? min_u64(steps->total_ns - steps->first.duration_ns + 2 * steps->median_ns,
                                  figures->working_ns)
                        : figures->working_ns;
}

static bool conclude(struct reading *reading)
{
    struct analysis *analysis = reading->current;
    if (!analysis)
        return true;
    struct summary *part = &analysis->part;
    happenings_finish(&analysis->happenings);
    work_estimate(&analysis->work);
    ranges_finish(&analysis->ranges, &part->tables[TABLE_RANGES]);
    conclude_figures(analysis);
    conclude_memory(analysis);
    const struct process_figures *figures = &analysis->process->figures;
    struct trial trial = {{&analysis->leaks.stacks, &part->tables[TABLE_RANGES]},
                          &analysis->leaks,
                          steady_ns(figures),
                          figures->steps.count,
                          .has_every_call = part->grand.all.dropped <= part->grand.all.count / 1000,
                          analysis->process->facts.stacks_mode};
    conclude_devices(analysis, &trial);
    jury_conclude(&analysis->jury, &trial, &part->findings);
    if (analysis->listener && analysis->listener->end)
        analysis->listener->end(analysis->listener->context, analysis);
    leaks_finish(&analysis->leaks);
    growing_memory_conclude(&trial, &part->findings);
    if (analysis->listener && analysis->listener->end_of_leaks)
        analysis->listener->end_of_leaks(analysis->listener->context, analysis);

    bool fits = summary_add(&reading->summary, part);
    leaks_free(&analysis->leaks);
    work_free(&analysis->work);
    buffer_free(&analysis->roles);
    host_free(&analysis->host);
    backlog_free(&analysis->backlog);
    free(analysis);
    reading->current = NULL;
    return fits;
}

static bool take(struct reading *reading, struct call_reader *reader, const struct item *item,
                 const char *path)
{
    if (UNLIKELY(item_starts_process(item))) {
        const struct packet_reader *packets = &reader->events.packets;
        if (reading->current && packets->follows_trace)
            process_end_file(&reading->current->process->facts, packets->was_last_complete);
        if (!conclude(reading))
            return false;
        start(reading, item, path);
    }
    struct analysis *analysis = reading->current;
    if (!analysis)
        return true;
    process_see(&analysis->process->facts, item);
    if (analysis->listener && analysis->listener->item)
        analysis->listener->item(analysis->listener->context, analysis, reader, item);
    return (item->kind == ITEM_CALL || leaks_take(&analysis->leaks, reader, item, path)) &&
           analysis_count(analysis, reader, item);
}

void reading_add_trace(struct call_reader *reader, const char *path, void *context)
{
    struct reading *reading = context;
    struct packet_reader *packets = &reader->events.packets;
    bool fits = true;
    if (reading->current)
        reading->current->known.files++;
    for (struct item item; fits && call_reader_next(reader, &item);)
        fits = take(reading, reader, &item, path);
    if (!fits)
        packet_reader_fail(packets, "has more names than fit in memory");
    if (reading->current && packets->has_header)
        process_end_file(&reading->current->process->facts, call_reader_ended_whole(reader));
    struct grand_totals *grand = &reading->summary.grand;
    grand->unstored += packets->unstored_calls;
    grand->all.count += packets->unstored_calls;
    grand->all.dropped += packets->unstored_calls;
}

void reading_finish(struct reading *reading)
{
    must_have(conclude(reading) ? reading : NULL);
}
