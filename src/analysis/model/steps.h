// Chooses the marker of a job's steps, and from its rounds, the run's phases and the steps'
// figures.
#pragma once

#include "analysis/model/markers.h"
#include "analysis/model/phases.h"

enum {
    SLOW_STEPS = 5
};

enum why_no_steps {
    HAS_STEPS,
    NO_STEPS_TOO_FEW_LAUNCHES,
    NO_STEPS_ONLY_A_LOOP,
    NO_STEPS_IRREGULAR,
    NO_STEPS_REASONS
};

extern const char *const no_steps_texts[NO_STEPS_REASONS];

struct step {
    uint64_t number; // From 1.
    uint64_t start_ns, duration_ns;
    uint64_t phase;
    uint64_t cause; // Of its extra time, or CAUSE_COUNT if the device was busy.
};

struct step_summary {
    uint64_t count; // Zero if nothing repeats.
    uint64_t why_none;
    uint64_t launches; // In a usual step.
    // Of the steady state.
    uint64_t steady_count, median_ns, low_quartile_ns, high_quartile_ns, samples;
    struct step slowest[SLOW_STEPS]; // After the warm-up.
    uint64_t is_range;
    uint64_t ends_on_host; // Since no work was timed.
    char marker[256];
};

// What a run's launches span.
struct working_time {
    uint64_t first_ns, last_ns; // From the first launch until the last work is done.
    uint64_t launches;
    bool starts_midway; // It is a later segment, or a cut.
};

// NULL if there is none, and then it sets `why_none`.
struct marker *steps_choose_marker(const struct markers *markers, uint64_t launches,
                                   struct step_summary *steps);
// Extends the phases over the working time, and sums the steps up, but for their causes and the
// name.
void steps_split(struct marker *marker, struct working_time working, struct phases *phases,
                 struct step_summary *steps);
// `usual` is the steady state's idle time, in `usual_ns`.
void steps_explain_slowest(const struct marker *marker, const struct causes *usual,
                           uint64_t usual_ns, struct step_summary *steps);
// How far chance alone may have moved the median.
uint64_t steps_median_error_ns(const struct step_summary *steps);
