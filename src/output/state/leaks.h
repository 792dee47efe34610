// What `cutrace leaks` found, ready to print.
#pragma once

#include "analysis/memory/suppressions.h"

#include <stdio.h>

struct leak_report {
    struct analysis analysis;
    struct leaks leaks;
    struct suppressions suppressions;
    struct leak_totals totals;
    size_t rows; // For each list of the text form.
    bool shows_whole_stacks;
};

void leaks_print_text(FILE *out, const struct leak_report *report);
void leaks_print_json(FILE *out, const struct leak_report *report);

static inline const struct process_memory *report_process(const struct leak_report *report,
                                                          size_t position)
{
    return &BUFFER_ITEMS(&report->leaks.processes, struct process_memory)[position];
}

static inline uint64_t since_start(const struct process_memory *process, uint64_t time_ns)
{
    return time_ns - min_u64(time_ns, process->facts.start_ns);
}
