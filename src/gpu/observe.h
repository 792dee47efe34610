// The hook's way into this folder: what to do around the calls that concern the device's timeline.
// It runs on the calling thread, and keeps errno.
#pragma once

#include "record/pointees.h"
#include "record/timeline_record.h"

#include <stdatomic.h>

struct observed_call {
    struct finished_call call; // `succeeded` is false until the call returns.
    uint64_t *forwarded;       // The words that the driver will get.
    struct call_site site;
    const struct observer *observer;

    // Kept between `before` and `after`.
    struct operation *operation;
    uint64_t memo;
};

struct observer {
    void (*before)(struct observed_call *observed);
    void (*after)(struct observed_call *observed);
    bool only_while_timing;
};

// NULL if the function needs none.
const struct observer *observer_for(const struct api_function *function);

// Whether operations have to be looked at. While it is false, a launch costs nothing more.
extern _Atomic bool gpu_gate_is_open;

static inline bool observer_is_wanted(const struct observer *observer)
{
    return observer && (!observer->only_while_timing ||
                        atomic_load_explicit(&gpu_gate_is_open, memory_order_relaxed));
}

void observe_before(struct observed_call *observed);
void observe_after(struct observed_call *observed);
