#include "preload/sources/timing/event_pair.h"

#include <stdlib.h>

// In hundredths of the gap between two bare events.
enum {
    // What a pair adds to the work between them. Measured on an H200 against CUPTI: 3.0 us on a
    // busy stream, and on an idle one 1.37 us beyond the host's time from the first event to the
    // end of the launch.
    BUSY_OVERHEAD = 235,
    IDLE_OVERHEAD = 110,
    OVERHEAD_AFTER_WORK = 100,
    // A side stream's events take none of the work's time, but the first one comes late: it queues
    // behind the last pair's second. Measured on an H100: 1.55 us.
    SIDE_OVERHEAD = -120,
    // Its markers do delay work that overlaps nothing. Measured on an H100: 2.2 us.
    MARKER_OVERHEAD = 175,
    // A side stream cannot keep up with work that is shorter than this.
    SHORTEST_ASIDE = 290,
    // Events that are queued back to back come up to two gaps apart.
    IDLE_SPACING = 250
};

// The H200's gap stands in until a busy stream shows this device's.
enum {
    USUAL_EVENT_GAP_NS = 1280,
    LARGEST_EVENT_GAP_NS = 4000,
    PLAIN_BACKLOG_NS = 10000,
    SHORTEST_WORK_NS = 500,
    // An event that is reached this soon after it could be has waited for nothing.
    PROMPT_NS = 300,
    LEAST_LATENCIES = 3,
    USUAL_TAIL_MOST_NS = 1000
};

static int64_t share_of_gap(const struct device_clock *clock, int hundredths)
{
    return (int64_t)(clock->event_gap_ns ?: USUAL_EVENT_GAP_NS) * hundredths / 100;
}

// The anchor's error, as the last events on idle streams show it. One can be held up by another
// stream, or its thread be interrupted, so this goes by rank. Zero before the second.
static int64_t latency_at(const struct idle_latencies *latencies, unsigned quarters)
{
    size_t count = min_u64(latencies->count, COUNT_OF(latencies->ns));
    int64_t sorted[COUNT_OF(latencies->ns)] = {0};
    for (size_t i = 0, at; i < count; i++) {
        for (at = i; at > 0 && sorted[at - 1] > latencies->ns[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = latencies->ns[i];
    }
    return count < 2 ? 0 : sorted[(count * quarters - (quarters == 2)) / 4];
}

// The driver submits an event some time before its call returns: longer on a slow host, and with
// cold caches. The device then seems to reach it early. The latest ones had the shortest such tail.
static int64_t tail_of_call(struct device_clock *clock, int64_t apparent_ns)
{
    if (clock->latencies.count < LEAST_LATENCIES)
        return clock->usual_tail_ns;
    int64_t tail_ns = latency_at(&clock->latencies, 3) - apparent_ns;
    tail_ns = tail_ns > 0 ? tail_ns : 0;
    if (tail_ns < USUAL_TAIL_MOST_NS)
        clock->usual_tail_ns += (tail_ns - clock->usual_tail_ns) / 16;
    return tail_ns;
}

// From the return of the start event's call to when the device reached it, less the latency of an
// idle stream. It is positive if the event queued behind other work.
static int64_t wait_of_start_event(struct device_clock *clock, const struct operation *operation,
                                   uint64_t reached_ns, struct event_time previous)
{
    int64_t apparent_ns = (int64_t)(reached_ns - operation->marked_ns - DEVICE_LATENCY_NS);
    int64_t wait_ns = apparent_ns - latency_at(&clock->latencies, 2);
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
    int64_t tail_ns = tail_of_call(clock, apparent_ns);
    // After a gap, the spacing may have been filled by work that was not timed.
    struct idle_latencies *latencies = &clock->latencies;
    if (is_spacing_exact && !operation->follows_gap && llabs(apparent_ns) < PLAIN_BACKLOG_NS)
        latencies->ns[latencies->count++ % COUNT_OF(latencies->ns)] = apparent_ns;
    return -tail_ns;
}

// A second event that the host recorded late says only that the kernel was over by then. So the
// kernel is taken to be no longer than it was the last time that an event waited for it.
static int64_t without_late_end(struct device_clock *clock, const struct operation *operation,
                                uint64_t end_ns, int64_t duration_ns)
{
    const struct work_record *work = &operation->work;
    uint64_t key = ~(work->name + GOLDEN_RATIO * work->kernel.grid[0] + work->kernel.grid[1]);
    struct last_duration *last = &clock->durations[hash_integer(key) % COUNT_OF(clock->durations)];
    int64_t wait_ns = (int64_t)(end_ns - operation->closed_ns - DEVICE_LATENCY_NS) -
                      latency_at(&clock->latencies, 2);
    if (wait_ns >= PROMPT_NS)
        *last = (struct last_duration){key, duration_ns};
    return last->key == key && last->ns < duration_ns ? last->ns : duration_ns;
}

struct device_span event_pair_work(struct device_clock *clock, const struct operation *operation,
                                   struct event_time previous, uint64_t end_ns, int64_t pair_ns)
{
    int64_t wait_ns = wait_of_start_event(clock, operation, end_ns - (uint64_t)pair_ns, previous);
    int64_t markers_ns = operation->overlaps ? 0 : share_of_gap(clock, MARKER_OVERHEAD);
    int64_t overhead = operation->side.handle ? share_of_gap(clock, SIDE_OVERHEAD) + markers_ns
                                              : share_of_gap(clock, BUSY_OVERHEAD);
    // Unless it had to wait, the first event is reached while the host is still busy launching.
    int64_t host_lag = (int64_t)(operation->returned_ns - operation->marked_ns) - wait_ns;
    int64_t idle_overhead = host_lag + share_of_gap(clock, IDLE_OVERHEAD);
    if (operation->starts_after_return && idle_overhead > overhead)
        overhead = idle_overhead;
    int64_t duration = pair_ns - overhead;
    int64_t since_previous_ns = (int64_t)(end_ns - previous.ns) - markers_ns;
    if (operation->side.handle && previous.anchor_ns == clock->anchor_ns) {
        // Then the spacing is only a limit, and the middle is the best guess.
        if (!operation->overlaps && since_previous_ns < share_of_gap(clock, SHORTEST_ASIDE))
            since_previous_ns = (since_previous_ns + SHORTEST_WORK_NS) / 2;
        duration = duration < since_previous_ns ? duration : since_previous_ns;
    }
    if (operation->work.kind == WORK_KERNEL && operation->starts_after_return) {
        int64_t late_ns = duration - without_late_end(clock, operation, end_ns, duration);
        duration -= late_ns;
        end_ns -= (uint64_t)late_ns;
    }
    end_ns -= (uint64_t)share_of_gap(clock, OVERHEAD_AFTER_WORK);
    // And if the call waited for the work, the second event came late.
    if (operation->ends_before_return && end_ns > operation->returned_ns) {
        duration -= (int64_t)(end_ns - operation->returned_ns);
        end_ns = operation->returned_ns;
    }
    return (struct device_span){
        end_ns - (uint64_t)(duration > SHORTEST_WORK_NS ? duration : SHORTEST_WORK_NS), end_ns};
}
