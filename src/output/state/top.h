// The three forms of `cutrace top`. Each takes an array of struct watched.
#pragma once

#include "analysis/summary/status.h"

#include <stdio.h>

struct watched {
    uint64_t run_id;
    bool is_recording;
    struct status *status;
};

struct top_layout {
    size_t rows; // Kernels and stacks for each process.
    size_t columns, lines;
};

void top_print_text(FILE *out, const struct buffer *processes, struct top_layout layout);
void top_print_json(FILE *out, const struct buffer *processes, struct top_layout layout);
void top_print_metrics(FILE *out, const struct buffer *processes, struct top_layout layout);
