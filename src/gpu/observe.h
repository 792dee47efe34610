// The hook's way into this folder: what to do around the calls that concern the device's timeline.
#pragma once

#include "record/observer.h"

// NULL if the function needs none.
const struct observer *gpu_observer_for(const struct api_function *function);
// Call this before an observer's first step. False if the thread must be left alone.
bool gpu_admit_thread(void);

// Whether operations have to be looked at. While it is false, a launch costs nothing more.
extern _Atomic bool gpu_gate_is_open;
