// Finds the step that a job repeats: an NVTX range, or else a launch that comes once in each round
// of a pattern. A step lasts from one such marker to the next. Start with all zeros.
#pragma once

#include "analysis/model/host.h"

enum {
    SLOW_STEPS = 5,
    STEP_SAMPLES = 512
};

struct step {
    uint64_t number; // From 1.
    uint64_t start_ns, duration_ns;
    struct causes idle;
};

struct step_summary {
    uint64_t count;    // Zero if nothing repeats.
    uint64_t launches; // In a usual step.
    uint64_t median_ns, low_quartile_ns, high_quartile_ns, samples;
    uint64_t total_ns;
    struct step first;
    struct causes idle; // Of all steps.
    struct step slowest[SLOW_STEPS];
    uint64_t marker_key;
    uint32_t marker_row;
    uint32_t is_range;
    char marker[256]; // For the caller to fill in, from the row.
};

struct step_point {
    uint64_t number, start_ns, duration_ns;
};

struct steps {
    struct buffer candidates; // Of pointers.
    struct map by_key;
    uint64_t launches;
    struct causes idle; // So far. The caller adds to it.
    bool keeps_series;
    // At the end, for the caller to free: each step, or the slowest of every so many.
    struct buffer series;
};

// Ranges whose names differ only in their digits have one key.
uint64_t step_key_of_range(const char *name, int tid);
void steps_take_range(struct steps *steps, const struct happening *happening, const char *name);
void steps_take_launch(struct steps *steps, const struct happening *launch);
// Calls were not recorded for a while.
void steps_interrupt(struct steps *steps);
// It frees them too.
struct step_summary steps_finish(struct steps *steps);
// How far chance alone may have moved the median.
uint64_t steps_median_error_ns(const struct step_summary *steps);
