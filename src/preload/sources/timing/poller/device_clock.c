#include "preload/sources/timing/poller/device_clock.h"

#include "base/os/clock.h"
#include "preload/driver/driver.h"

#include <time.h>

enum {
    ATTEMPTS = 4,
};
// The clocks drift apart by about 10 us a second. This allows for twice that.
enum {
    DRIFT_ONE_IN = 50000
};
#define ANCHOR_LIFE_NS (25 * NS_PER_MS)
#define USUAL_JITTER_NS (3 * NS_PER_US)
// The stream may share a hardware queue with one that is busy, and is then given up on. Only an
// anchor that is missing or long overdue is worth a long wait.
#define PATIENCE_NS (200 * NS_PER_US)
#define LONG_PATIENCE_NS (400 * NS_PER_MS)
#define OVERDUE_NS (5 * NS_PER_SECOND)

bool device_elapsed_ns(uint64_t from_event, uint64_t to_event, int64_t *ns)
{
    float milliseconds = 0;
    if (DRIVER(cuEventElapsedTime, &milliseconds, from_event, to_event) != CUDA_SUCCESS)
        return false;
    *ns = (int64_t)((double)milliseconds * (double)NS_PER_MS);
    return true;
}

bool device_clock_time_of(const struct device_clock *clock, uint64_t event, uint64_t *ns)
{
    int64_t elapsed = 0;
    if (!device_elapsed_ns(clock->anchor, event, &elapsed))
        return false;
    *ns = clock->anchor_ns + (uint64_t)elapsed;
    return true;
}

// Returns when the event was seen to be reached, or 0. It raises `unreached_ns` to the last time
// at which it was not.
static uint64_t await(uint64_t event, uint64_t patience_ns, uint64_t *unreached_ns)
{
    for (uint64_t start = clock_now_ns(), now = start;;) {
        uint64_t asked = now;
        int result = DRIVER(cuEventQuery, event);
        now = clock_now_ns();
        if (result != CUDA_ERROR_NOT_READY || now - start > patience_ns)
            return result == CUDA_SUCCESS ? now : 0;
        *unreached_ns = asked;
        if (now - start > PATIENCE_NS)
            nanosleep(&(struct timespec){.tv_nsec = NS_PER_US}, NULL);
    }
}

static bool create(struct device_clock *clock)
{
    uint64_t *events[] = {&clock->anchor, &clock->spares[0], &clock->spares[1]};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (!*events[i] && DRIVER(cuEventCreate, events[i], 0) != CUDA_SUCCESS)
            return false;
    return clock->stream ||
           DRIVER(cuStreamCreate, &clock->stream, NON_BLOCKING_STREAM) == CUDA_SUCCESS;
}

// False if the stream is too busy for another attempt.
static bool try_anchor(struct device_clock *clock, uint64_t patience_ns, uint64_t *best_doubt_ns)
{
    uint64_t event = clock->spares[0];
    uint64_t called_ns = clock_now_ns();
    if (DRIVER(cuEventRecord, event, clock->stream) != CUDA_SUCCESS)
        return false;
    uint64_t returned_ns = clock_now_ns();
    uint64_t unreached_ns = 0;
    uint64_t reached_ns = await(event, patience_ns, &unreached_ns);
    if (!reached_ns)
        return false;
    // If it had to queue, only the polling says when it was reached.
    bool has_queued = unreached_ns > returned_ns + 4 * DEVICE_LATENCY_NS;
    uint64_t doubt_ns =
        has_queued ? reached_ns - unreached_ns + 4 * DEVICE_LATENCY_NS : reached_ns - called_ns;
    if (doubt_ns < *best_doubt_ns) {
        *best_doubt_ns = clock->doubt_ns = doubt_ns;
        clock->spares[0] = clock->anchor;
        clock->anchor = event;
        clock->latencies.count = 0;
        clock->anchor_ns = has_queued ? (unreached_ns + reached_ns) / 2 - DEVICE_LATENCY_NS
                                      : min_u64(returned_ns + DEVICE_LATENCY_NS, reached_ns);
    }
    return true;
}

bool device_clock_refresh(struct device_clock *clock)
{
    uint64_t now = clock_now_ns();
    if ((clock->anchor_ns && now - clock->tried_ns < ANCHOR_LIFE_NS) || !create(clock))
        return clock->anchor_ns != 0;
    bool is_overdue =
        !clock->anchor_ns || now - max_u64(clock->anchor_ns, clock->waited_ns) > OVERDUE_NS;
    if (is_overdue)
        clock->waited_ns = now;
    // A new anchor is taken only if its uncertainty is about that of the old one, drift included.
    uint64_t best_doubt_ns = clock->anchor_ns ? clock->doubt_ns + USUAL_JITTER_NS +
                                                    (now - clock->anchor_ns) / DRIFT_ONE_IN
                                              : UINT64_MAX;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        if (!try_anchor(clock, is_overdue && attempt == 0 ? LONG_PATIENCE_NS : PATIENCE_NS,
                        &best_doubt_ns))
            break;
    clock->tried_ns = clock_now_ns();
    return clock->anchor_ns != 0;
}

void device_clock_learn(struct device_clock *clock, uint64_t event, uint64_t earliest_ns)
{
    uint64_t ns = 0;
    if (!clock->anchor) {
        clock->anchor = event;
        clock->anchor_ns = earliest_ns;
    } else if (device_clock_time_of(clock, event, &ns) && ns < earliest_ns) {
        clock->anchor_ns += earliest_ns - ns;
    }
}

void device_clock_take_anchor(struct device_clock *clock, uint64_t *event, uint64_t event_ns)
{
    uint64_t age_ns = event_ns - min_u64(event_ns, clock->anchor_ns), old = clock->anchor;
    if (old != *event && age_ns < ANCHOR_LIFE_NS)
        return;
    clock->anchor = *event;
    clock->anchor_ns = event_ns - age_ns / DRIFT_ONE_IN;
    clock->latencies.count = 0;
    *event = old == *event ? 0 : old;
}
