#include "gpu/device_clock.h"

#include "base/clock.h"
#include "gpu/driver.h"

enum {
    NON_BLOCKING_STREAM = 1,
    ATTEMPTS = 4,
    CALIBRATION_PAIRS = 24,
    // Measured on an H200. It stands in where the stream is too busy to calibrate on.
    USUAL_EVENT_GAP_NS = 1280,
    LARGEST_EVENT_GAP_NS = 4000,
};
// The clocks drift apart by about 10 us a second.
#define ANCHOR_LIFE_NS (25 * NS_PER_MS)
// The stream may share a hardware queue with one that is busy, and is then given up on for now.
#define PATIENCE_NS (200 * NS_PER_US)
#define FIRST_PATIENCE_NS (20 * NS_PER_MS)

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

// Returns when the event was seen to be reached, or 0.
static uint64_t await(uint64_t event, uint64_t patience_ns)
{
    for (uint64_t deadline = clock_now_ns() + patience_ns;;) {
        int result = DRIVER(cuEventQuery, event);
        uint64_t now = clock_now_ns();
        if (result != CUDA_ERROR_NOT_READY || now > deadline)
            return result == CUDA_SUCCESS ? now : 0;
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

// A host that is slow to send the second event only ever widens the gap, so the least counts.
static void calibrate(struct device_clock *clock)
{
    uint64_t least = LARGEST_EVENT_GAP_NS;
    for (int pair = 0; pair < CALIBRATION_PAIRS; pair++) {
        int64_t gap = 0;
        if (DRIVER(cuEventRecord, clock->spares[0], clock->stream) != CUDA_SUCCESS ||
            DRIVER(cuEventRecord, clock->spares[1], clock->stream) != CUDA_SUCCESS ||
            !await(clock->spares[1], PATIENCE_NS) ||
            !device_elapsed_ns(clock->spares[0], clock->spares[1], &gap))
            break;
        least = min_u64(least, (uint64_t)gap);
    }
    clock->event_gap_ns = least > 0 && least < LARGEST_EVENT_GAP_NS ? least : USUAL_EVENT_GAP_NS;
}

bool device_clock_refresh(struct device_clock *clock)
{
    uint64_t now = clock_now_ns();
    if ((clock->anchor_ns && now - clock->tried_ns < ANCHOR_LIFE_NS) || !create(clock))
        return clock->anchor_ns != 0;
    clock->tried_ns = now;
    uint64_t patience_ns = clock->anchor_ns ? PATIENCE_NS : FIRST_PATIENCE_NS;
    // The quickest round trip pins the moment down best. It must beat what drift has done to
    // the old anchor, which a few microseconds always do.
    uint64_t best_ns =
        clock->anchor_ns ? 10 * NS_PER_US + (now - clock->anchor_ns) / 10000 : UINT64_MAX;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t event = clock->spares[0];
        uint64_t called_ns = clock_now_ns();
        if (DRIVER(cuEventRecord, event, clock->stream) != CUDA_SUCCESS)
            break;
        uint64_t returned_ns = clock_now_ns();
        uint64_t reached_ns = await(event, patience_ns);
        if (!reached_ns)
            break;
        if (reached_ns - called_ns >= best_ns)
            continue;
        best_ns = reached_ns - called_ns;
        clock->spares[0] = clock->anchor;
        clock->anchor = event;
        clock->anchor_ns = min_u64(returned_ns + DEVICE_LATENCY_NS, reached_ns);
    }
    if (clock->anchor_ns && !clock->event_gap_ns)
        calibrate(clock);
    return clock->anchor_ns != 0;
}
