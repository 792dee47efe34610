// When calls are recorded. Threads queue them all regardless, and the writer only counts those that
// began outside a recording period. So a period's start and end, its edges, are exact. Outside one,
// launches are queued in brief.
#pragma once

#include "base/os/clock.h"

#include <stdatomic.h>

enum {
    SCHEDULE_EDGES = 2048
};

// From `cutrace start` and `stop`. The number is written last.
struct schedule_request {
    uint64_t time_ns;
    uint64_t duration_ns;
    uint32_t wants_on;
    _Atomic uint32_t number;
};

struct schedule {
    struct schedule_request request;
    _Atomic uint32_t answered;
    _Atomic bool is_locked;
    bool starts_off;
    uint64_t duration_ns;                       // Of each recording period. Zero for no limit.
    _Atomic uint64_t starts_at_ns, stops_at_ns; // Zero for never.
    _Atomic uint64_t edge_count;
    _Atomic uint64_t edges[SCHEDULE_EDGES]; // The latest, in ticks.
};

static inline bool schedule_is_on(const struct schedule *schedule)
{
    return atomic_load(&schedule->edge_count) % 2 == schedule->starts_off;
}

bool schedule_was_on(const struct schedule *schedule, uint64_t ticks);
// Any thread may call this. A duration of zero is the usual one.
void schedule_set(struct schedule *schedule, bool is_open, struct clock_reading when,
                  uint64_t duration_ns);
// For the writer, before it reads records: makes the edges that are due, at their own times.
void schedule_catch_up(struct schedule *schedule, const struct clock_scale *clock);
// For the writer: lets launches be queued in brief, unless a period is open or about to open.
void schedule_allow_brevity(struct schedule *schedule);
// Zero if nothing is due.
uint64_t schedule_next_edge_ns(const struct schedule *schedule);
