#include "analysis/summary/summary.h"

#include "analysis/endings/endings.h"

static void add_grand_totals(struct grand_totals *sum, const struct grand_totals *more)
{
    total_add(&sum->all, &more->all);
    sum->unstored += more->unstored;
    sum->dropped_events += more->dropped_events;
    sum->peak_bytes = max_u64(sum->peak_bytes, more->peak_bytes);
    sum->unfreed_bytes += more->unfreed_bytes;
    sum->kept_bytes += more->kept_bytes;
    sum->memory_errors += more->memory_errors;
    sum->folded_changes += more->folded_changes;
    for (size_t kind = 0; kind < COST_KINDS; kind++)
        sum->cost.ns[kind] += more->cost.ns[kind];
    sum->cost.working_ns += more->cost.working_ns;
    sum->cost.is_partial |= more->cost.is_partial;
}

bool summary_add(struct summary *summary, struct summary *part)
{
    bool fits = summary->processes.size + part->processes.size <=
                MAX_SUMMARY_PROCESSES * sizeof(struct process_summary);
    if (fits) {
        BUFFER_FOR_EACH(struct finding, finding, &part->findings)
            finding->process += BUFFER_COUNT(&summary->processes, struct process_summary);
        BUFFER_FOR_EACH(const struct process_summary, process, &part->processes)
            *(struct process_summary *)must_push(&summary->processes, sizeof *process) = *process;
        part->processes.size = 0;
        for (size_t i = 0; i < TABLE_COUNT; i++)
            totals_add(&summary->tables[i], &part->tables[i]);
        BUFFER_FOR_EACH(const struct finding, finding, &part->findings)
            findings_add(&summary->findings, finding);
        for (size_t i = 0; i < SUMMARY_GROUPINGS; i++)
            hotspots_add(&summary->hotspots[i], &part->hotspots[i]);
        BUFFER_FOR_EACH(const struct slow_range, slow, &part->slow_ranges)
            *MUST_PUSH(&summary->slow_ranges, struct slow_range) = *slow;
        slow_ranges_prune(&summary->slow_ranges);
        add_grand_totals(&summary->grand, &part->grand);
    }
    summary_free(part);
    return fits;
}

// Work that one process never timed is taken to be like what the others timed under its name. A
// graph's nodes are not, since their name's other runs are mostly those of a warm-up.
static void guess_the_rest(struct totals *table)
{
    BUFFER_FOR_EACH(struct total, row, &table->rows) {
        double count =
            row->timed ? (double)(row->unguessed - min_u64(row->unguessed, row->in_graphs)) : 0;
        row->device_ns += count * (double)row->measured_ns / (double)max_u64(row->timed, 1);
    }
}

static void compare_stays(struct summary *summary)
{
    struct buffer stays = {0};
    BUFFER_FOR_EACH(struct process_summary, process, &summary->processes)
        BUFFER_FOR_EACH(struct device_time, time, &process->device_times)
            *MUST_PUSH(&stays, struct stay) = time->stay;
    summary->shared_ns = stays_compare(&stays);
    const struct stay *compared = BUFFER_ITEMS(&stays, struct stay);
    BUFFER_FOR_EACH(struct process_summary, process, &summary->processes)
        BUFFER_FOR_EACH(struct device_time, time, &process->device_times) {
            time->stay = *compared++;
            time->busy_error_ns += time->stay.shared_ns;
        }
    buffer_free(&stays);
}

// Its moment is the end of the rank that the others wait for.
static void add_stall(struct summary *summary)
{
    struct finding *finding = endings_add_stall(&summary->diagnosis, &summary->findings);
    if (!finding)
        return;
    const struct process_facts *facts =
        &BUFFER_ITEMS(&summary->processes, struct process_summary)[finding->process].facts;
    uint64_t whole_ns = facts->end_ns - facts->start_ns,
             ns = min_u64(BUFFER_ITEMS(&summary->diagnosis.stalls.each, struct stall)->age_ns,
                          whole_ns);
    finding->moments[0] = (struct moment){whole_ns - ns, ns};
}

void summary_sort(struct summary *summary)
{
    compare_stays(summary);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        guess_the_rest(&summary->tables[i]);
        BUFFER_FOR_EACH(struct total, row, &summary->tables[i].rows)
            row->error_ns +=
                (double)sharing_error_ns(totals_whole(row->device_ns), summary->shared_ns);
        totals_sort(&summary->tables[i]);
    }
    for (size_t i = 0; i < SUMMARY_GROUPINGS; i++)
        hotspots_finish(&summary->hotspots[i], summary->shared_ns);
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes)
        job_add(&summary->diagnosis.job, &process->rank);
    diagnosis_make(&summary->diagnosis);
    add_stall(summary);
    findings_sort(&summary->findings);
}

uint64_t summary_shared_rows(const struct summary *summary)
{
    uint64_t rows = 0;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        rows += summary->tables[i].shared_rows;
    return rows;
}

// A number that names a layer or a tile's size comes again and again, and one that counts does not.
// Tuning runs many kernels once each, so it takes more of those.
void summary_join_numbered(struct summary *summary)
{
    uint64_t most_count = 2 * BUFFER_COUNT(&summary->processes, struct process_summary);
    totals_join_numbered(&summary->tables[TABLE_RANGES], 16, most_count);
    totals_join_numbered(&summary->tables[TABLE_KERNELS], 100, most_count);
}

void summary_free(struct summary *summary)
{
    BUFFER_FOR_EACH(struct process_summary, process, &summary->processes) {
        process_free(&process->facts);
        buffer_free(&process->device_times);
        rank_free(&process->rank);
    }
    diagnosis_free(&summary->diagnosis);
    buffer_free(&summary->processes);
    buffer_free(&summary->findings);
    buffer_free(&summary->slow_ranges);
    for (size_t i = 0; i < SUMMARY_GROUPINGS; i++)
        hotspots_free(&summary->hotspots[i]);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        totals_free(&summary->tables[i]);
    *summary = (struct summary){0};
}

const struct device_time *process_device_time(const struct process_summary *process,
                                              uint64_t device)
{
    BUFFER_FOR_EACH(const struct device_time, time, &process->device_times)
        if (time->device == device)
            return time;
    return NULL;
}
