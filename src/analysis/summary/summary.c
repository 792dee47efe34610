#include "analysis/summary/summary.h"

enum {
    MAX_PROCESSES = 1 << 17
};

static void add_grand_totals(struct grand_totals *sum, const struct grand_totals *more)
{
    total_add(&sum->all, &more->all);
    sum->unstored += more->unstored;
    sum->dropped_events += more->dropped_events;
    sum->peak_bytes = max_u64(sum->peak_bytes, more->peak_bytes);
    sum->unfreed_bytes += more->unfreed_bytes;
    sum->memory_errors += more->memory_errors;
    sum->folded_changes += more->folded_changes;
}

bool summary_add(struct summary *summary, struct summary *part)
{
    bool fits = summary->processes.size + part->processes.size <=
                MAX_PROCESSES * sizeof(struct process_summary);
    if (fits) {
        BUFFER_FOR_EACH(const struct process_summary, process, &part->processes)
            *(struct process_summary *)must_push(&summary->processes, sizeof *process) = *process;
        part->processes.size = 0;
        for (size_t i = 0; i < TABLE_COUNT; i++)
            fits &= totals_add(&summary->tables[i], &part->tables[i]);
        BUFFER_FOR_EACH(const struct finding, finding, &part->findings)
            findings_add(&summary->findings, finding);
        add_grand_totals(&summary->grand, &part->grand);
    }
    summary_free(part);
    return fits;
}

// Work that one process never timed is taken to be like what the others timed under its name.
static void guess_the_rest(struct totals *table)
{
    BUFFER_FOR_EACH(struct total, row, &table->rows) {
        double count = row->timed ? (double)row->unguessed : 0;
        row->device_ns += count * (double)row->measured_ns / (double)max_u64(row->timed, 1);
        row->error_ns += count * (double)row->longest_device_ns;
    }
}

void summary_sort(struct summary *summary)
{
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        guess_the_rest(&summary->tables[i]);
        totals_sort(&summary->tables[i]);
    }
    findings_sort(&summary->findings);
}

void summary_free(struct summary *summary)
{
    BUFFER_FOR_EACH(struct process_summary, process, &summary->processes) {
        process_free(&process->facts);
        buffer_free(&process->device_times);
    }
    buffer_free(&summary->processes);
    buffer_free(&summary->findings);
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
