// The model of one process: what ran when on which stream, who queued it, and in which step and
// phase. It takes the reader's events in order of time. Passes (analysis.h) read it, and never
// change it.
#pragma once

#include "analysis/model/device.h"
#include "analysis/model/estimates.h"
#include "analysis/model/samples.h"
#include "analysis/model/steps.h"
#include "analysis/stacks/stacks.h"
#include "reader/process.h"

// An event, with what the model knows around it. The rest is set for calls and callbacks only.
struct activity {
    const struct event *event;
    const struct timing *timing; // NULL unless its work was timed.
    const char *name;            // Of the kernel, the callback, or else the call.
    const char *detail;          // A failed call's result.
    const struct stream
        *stream; // As it is after the call. NULL for a call that has no use for one.
    unsigned device;
    uint32_t range;    // The row of the innermost that the thread works for, plus one, or zero.
    uint64_t pause_ns; // Since its thread's last call of any effect.
    uint64_t due_ns;   // When the device gets to it. Steps and phases are on this clock.
    uint32_t sighting, last_sighting; // See sites.h. The second is of its thread's call before.

    // These are for work.
    uint16_t flags; // The event's, with directions that only the timed copies of its group show.
    uint8_t matrix_kernel; // An enum matrix_kernel.
    bool is_pageable;      // So were most of those.
    bool is_alone;         // No other stream has much to run beside it.
    struct causes gap;     // In which the device had nothing to do before it.
    uint64_t host_gap_ns;  // What the device's accounts charge to a host that was elsewhere.
    uint64_t start_ns;     // On the device. Untimed work has the model's guess.
    uint64_t work_ns;      // Its time, or else the mean of its site or its group.
    uint64_t nodes;        // If it stands for nodes of a graph, how many. `work_ns` is their sum.
    const struct verdicts *verdicts; // On that gap. NULL if no sample says anything of it.
};

struct model {
    const struct process_facts *process;
    struct catalog *catalog;
    struct stacks *stacks;
    struct host host;
    struct sites sites;
    struct samples samples;
    struct verdicts verdicts;
    struct queues queues;
    struct markers markers;
    struct device devices[MAX_DEVICES];
    uint64_t first_launch_ns, last_call_ns, stopped_ns;
    bool starts_midway; // Recording was off at first.
    struct map open_ranges;

    // model_finish() sets these.
    struct work_estimate work;
    bool has_every_call; // But for one in a thousand.
    struct phases phases;
    struct step_summary steps;
    // The end of the warm-up, from when the steps' loop was already running. That is long if the
    // shapes keep changing, since only steps of one shape are steady.
    struct phase_span late_warm_up;
    const struct buffer *step_series; // Of struct round, if `markers.keeps_series`. May be NULL.
};

// `activity` starts with its first two set. False for an event that only repeats an earlier one.
bool model_take(struct model *model, struct activity *activity);
// Closes the time since recording stopped, if it has.
void model_end_blind_time(struct model *model, uint64_t time_ns);

// conclusion.c
void model_finish(struct model *model);
void model_free(struct model *model);

// The sum over the devices.
struct device_usage model_usage_in(const struct model *model, enum phase phase);

// On the gap before some work. Where there is no sample, it is all DOING_UNKNOWN.
static inline const struct verdicts *verdicts_on(const struct activity *work)
{
    static const struct verdicts unknown = {1, {{.share = 1}}};
    return work->verdicts ?: &unknown;
}

static inline struct sample_context model_sample_context(struct model *model)
{
    return (struct sample_context){&model->samples, model->stacks, (int)model->process->pid};
}

static inline bool device_has_work(const struct device *device)
{
    return device->until_ns > device->first_ns;
}

// A copy that is smaller takes about as long as an empty one.
#define SMALL_COPY_BYTES (64 * KIB)

static inline bool is_pageable_transfer(const struct activity *copy)
{
    return copy->is_pageable && copy->event->bytes >= SMALL_COPY_BYTES;
}
