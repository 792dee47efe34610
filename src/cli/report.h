// The report, which `cutrace run` prints too.
#pragma once

#include "analyze/summary.h"

#include <stdio.h>

struct report_options {
    bool as_json;
    size_t rows; // For each table of the text form.
};

enum {
    REPORT_DEFAULT_ROWS = 15
};

// Returns the exit status.
int report_traces(FILE *out, char **paths, int count, struct report_options options);

void report_print_text(FILE *out, const struct summary *summary, size_t rows);
void report_print_json(FILE *out, const struct summary *summary);
void print_process_heading(FILE *out, const struct process_facts *process);
