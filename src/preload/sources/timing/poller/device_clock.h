// Puts a context's events on the host's clock. It records events of its own on an idle stream,
// and takes the device to reach them a fixed latency after the call. For the poller, with the
// context current.
#pragma once

#include "base/common.h"

// From the return of a call to the device's reaching an event on an idle stream: half of the
// round trip that was measured on an H200.
enum {
    DEVICE_LATENCY_NS = 2500
};

// All zeros is unset. The driver frees what it holds along with the context.
struct device_clock {
    uint64_t stream;
    uint64_t anchor, spares[2];
    uint64_t anchor_ns; // Zero until there is an anchor.
    uint64_t doubt_ns;  // The uncertainty of `anchor_ns`.
    uint64_t tried_ns;
    uint64_t waited_ns; // When it last waited long for one.

    // What event_pair.c learns of this device and this host.
    uint64_t event_gap_ns; // Between two events that were queued back to back, once seen.
    int64_t usual_tail_ns;
    struct idle_latencies {
        int64_t ns[8]; // How late this anchor put the last events on idle streams.
        size_t count;
    } latencies;
    struct last_duration {
        uint64_t key;
        int64_t ns;
    } durations[128];
};

// Renews an anchor that is old: the clocks drift apart, and the driver's differences are floats.
// False if there is none yet.
bool device_clock_refresh(struct device_clock *clock);
// With few queues its own events would hold streams up, so the clock goes by the program's marks
// instead. Each gives a time before which the device had not reached it, and the clock is as early
// as all of those allow. It keeps `*event` as its anchor now and then, and gives the old one back.
void device_clock_learn(struct device_clock *clock, uint64_t event, uint64_t earliest_ns);
void device_clock_take_anchor(struct device_clock *clock, uint64_t *event, uint64_t event_ns);
// These need events that the device has reached.
bool device_elapsed_ns(uint64_t from_event, uint64_t to_event, int64_t *ns);
bool device_clock_time_of(const struct device_clock *clock, uint64_t event, uint64_t *ns);
