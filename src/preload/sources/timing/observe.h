// The hook's way into this folder: what to do around the calls that concern the device's timeline.
#pragma once

#include "preload/session/observer.h"

// NULL if the function needs none.
const struct observer *gpu_observer_for(const struct api_function *function);
// Call this before an observer's first step. False if the thread must be left alone.
bool gpu_admit_thread(void);

// Whether operations have to be looked at. While it is false, a launch costs nothing more.
extern HIDDEN _Atomic bool gpu_gate_is_open;

// Operations that pass the open gate untimed. Threads may race for it, since any count will do.
extern HIDDEN _Atomic uint64_t gpu_skips_left;

static inline bool gpu_skips_this(void)
{
    uint64_t left = atomic_load_explicit(&gpu_skips_left, memory_order_relaxed);
    if (left)
        atomic_store_explicit(&gpu_skips_left, left - 1, memory_order_relaxed);
    return left;
}
