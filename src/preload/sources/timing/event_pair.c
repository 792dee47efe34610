#include "preload/sources/timing/event_pair.h"

#include <stdlib.h>

// In hundredths of the gap between two bare events.
enum {
    // What a pair adds to the work between them. Measured on an H200 against CUPTI: 3.0 us on a
    // busy stream, and on an idle one 1.35 us beyond the host's time from the first event to the
    // end of the launch.
    BUSY_OVERHEAD = 235,
    IDLE_OVERHEAD = 105,
    OVERHEAD_AFTER_WORK = 100,
    // A side stream's events take none of the work's time, but the first one comes late: it queues
    // behind the last pair's second. Measured on an H100: 1.55 us.
    SIDE_OVERHEAD = -120,
    // Events that are queued back to back come up to two gaps apart.
    IDLE_SPACING = 250
};

// The H200's gap stands in until a busy stream shows this device's.
enum {
    USUAL_EVENT_GAP_NS = 1280,
    LARGEST_EVENT_GAP_NS = 4000,
    PLAIN_BACKLOG_NS = 10000,
    SHORTEST_WORK_NS = 500
};

static int64_t share_of_gap(const struct device_clock *clock, int hundredths)
{
    return (int64_t)(clock->event_gap_ns ?: USUAL_EVENT_GAP_NS) * hundredths / 100;
}

// A median, since one event can be held up by another stream, or its thread be interrupted.
static int64_t anchor_error_ns(const struct device_clock *clock)
{
    const int64_t *errors = clock->anchor_errors_ns;
    int64_t low = errors[0] < errors[1] ? errors[0] : errors[1], high = errors[0] + errors[1] - low;
    return errors[2] < low ? low : errors[2] > high ? high : errors[2];
}

static void learn_anchor_error(struct device_clock *clock, int64_t error_ns)
{
    int64_t *errors = clock->anchor_errors_ns;
    errors[2] = errors[1];
    errors[1] = errors[0];
    errors[0] = error_ns;
}

// How long the start event queued behind other work. The anchor can be a few microseconds off, and
// a short wait is no longer than that. An idle stream shows that error, for there the wait is nil.
static int64_t wait_of_start_event(struct device_clock *clock, const struct operation *operation,
                                   uint64_t reached_ns, struct event_time previous)
{
    int64_t apparent_ns = (int64_t)(reached_ns - operation->marked_ns - DEVICE_LATENCY_NS);
    int64_t wait_ns = apparent_ns - anchor_error_ns(clock);
    uint64_t spacing = reached_ns - previous.ns;
    bool is_spacing_exact = previous.anchor_ns == clock->anchor_ns;
    if (wait_ns >= PLAIN_BACKLOG_NS) {
        if (is_spacing_exact && !operation->side.handle && spacing > 0 &&
            spacing < (clock->event_gap_ns ?: LARGEST_EVENT_GAP_NS))
            clock->event_gap_ns = spacing;
        return wait_ns;
    }
    if ((int64_t)spacing < share_of_gap(clock, IDLE_SPACING))
        return wait_ns > 0 ? wait_ns : 0;
    // After a gap, the spacing may have been filled by work that was not timed.
    if (is_spacing_exact && !operation->follows_gap && llabs(apparent_ns) < PLAIN_BACKLOG_NS)
        learn_anchor_error(clock, apparent_ns);
    return 0;
}

struct device_span event_pair_work(struct device_clock *clock, const struct operation *operation,
                                   struct event_time previous, uint64_t end_ns, int64_t pair_ns)
{
    int64_t wait_ns = wait_of_start_event(clock, operation, end_ns - (uint64_t)pair_ns, previous);
    int64_t overhead = share_of_gap(clock, operation->side.handle ? SIDE_OVERHEAD : BUSY_OVERHEAD);
    // Unless it had to wait, the first event is reached while the host is still busy launching.
    int64_t host_lag = (int64_t)(operation->returned_ns - operation->marked_ns) - wait_ns;
    int64_t idle_overhead = host_lag + share_of_gap(clock, IDLE_OVERHEAD);
    if (operation->starts_after_return && idle_overhead > overhead)
        overhead = idle_overhead;
    int64_t duration = pair_ns - overhead;
    int64_t since_previous_ns = (int64_t)(end_ns - previous.ns);
    if (operation->side.handle && previous.anchor_ns == clock->anchor_ns &&
        duration > since_previous_ns)
        duration = since_previous_ns;
    end_ns -= (uint64_t)share_of_gap(clock, OVERHEAD_AFTER_WORK);
    // And if the call waited for the work, the second event came late.
    if (operation->ends_before_return && end_ns > operation->returned_ns) {
        duration -= (int64_t)(end_ns - operation->returned_ns);
        end_ns = operation->returned_ns;
    }
    return (struct device_span){
        end_ns - (uint64_t)(duration > SHORTEST_WORK_NS ? duration : SHORTEST_WORK_NS), end_ns};
}
