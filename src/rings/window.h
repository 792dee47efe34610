// When calls are recorded. Threads queue them all regardless, and the writer only counts those that
// began outside a window. So an edge is exact, and nothing else depends on it.
#pragma once

#include "base/clock.h"

#include <stdatomic.h>

enum {
    WINDOW_EDGES = 2048
};

// From `cutrace start` and `stop`. The number is written last.
struct window_request {
    uint64_t time_ns;
    uint64_t duration_ns;
    uint32_t wants_open;
    _Atomic uint32_t number;
};

struct window {
    struct window_request request;
    _Atomic uint32_t answered;
    _Atomic bool is_locked;
    bool starts_closed;
    uint64_t duration_ns;                       // Of each window. Zero for no limit.
    _Atomic uint64_t opens_at_ns, closes_at_ns; // Zero for never.
    _Atomic uint64_t edge_count;
    _Atomic uint64_t edges[WINDOW_EDGES]; // The latest, in ticks.
};

static inline bool window_is_open(const struct window *window)
{
    return atomic_load(&window->edge_count) % 2 == window->starts_closed;
}

bool window_was_open(const struct window *window, uint64_t ticks);
// Any thread may call this. A duration of zero is the usual one.
void window_set(struct window *window, bool is_open, struct clock_reading when,
                uint64_t duration_ns);
// For the writer, before it reads records: makes the edges that are due, at their own times.
void window_catch_up(struct window *window, const struct clock_scale *clock);
// Zero if nothing is due.
uint64_t window_next_edge_ns(const struct window *window);
