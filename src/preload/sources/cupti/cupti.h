// When CUPTI gives the times of kernels, copies and fills: all the time with CUTRACE_GPU=cupti, and
// in short spells with cupti-sampled. Graph launches and the program's events still get events.
#pragma once

#include "preload/sources/timing/state.h"

// False if it was not asked for, is missing, or has given way. Events then time the work.
bool cupti_is_in_use(void);
// In use, and not between two spells.
bool cupti_is_active(void);
// Under the lock: its records will be joined to this operation.
void cupti_expect(const struct operation *operation);
// For the poller: turns CUPTI's finished buffers into records, and begins and ends spells.
void cupti_collect(bool is_urgent);
// For when a loop has begun, which a short job might otherwise finish between two spells.
void cupti_ask_for_spell(void);
// Before another profiler starts.
void cupti_give_way(void);
