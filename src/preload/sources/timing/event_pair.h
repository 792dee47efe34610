// Works out when an operation ran from the two events around it, which take time of their own.
#pragma once

#include "preload/sources/timing/state.h"

struct device_span {
    uint64_t start_ns, end_ns;
};

// `end_ns` is the second event's time by the clock, and `pair_ns` the time since the first.
// `previous` is the stream's event before them. Each pair also teaches the clock about its device.
struct device_span event_pair_work(struct device_clock *clock, const struct operation *operation,
                                   struct event_time previous, uint64_t end_ns, int64_t pair_ns);
