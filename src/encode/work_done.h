// Running totals of the time in which a job really works, as its records show it.
#pragma once

#include "api/api.h"

// Each only grows.
struct work_done {
    uint64_t time_ns; // For which recording has been on.
    uint64_t operations;
    uint64_t host_ns; // Queuing work, and waiting for it.
    uint64_t pauses;
    uint64_t idle_ns; // Of each thread's pauses, what was no wait for a core.
    uint64_t timed, device_ns;
};

// A host that sleeps while its device works is working too.
static inline uint64_t work_done_ns(const struct work_done *done)
{
    uint64_t device_ns = done->device_ns / max_u64(done->timed, 1) * done->operations;
    return min_u64(max_u64(done->host_ns, device_ns), done->time_ns);
}

// A thread that is quiet for longer was doing something other than making its next operation.
#define WORKING_GAP_NS (NS_PER_MS / 2)

static inline bool effect_enqueues_work(enum api_effect effect)
{
    return effect == API_ENQUEUES_KERNEL || effect == API_ENQUEUES_GRAPH ||
           effect == API_ENQUEUES_COPY || effect == API_ENQUEUES_FILL;
}

static inline bool effect_waits(enum api_effect effect)
{
    return effect == API_WAITS_FOR_STREAM || effect == API_WAITS_FOR_CONTEXT ||
           effect == API_WAITS_FOR_EVENT;
}
