// CUTRACE_GPU=cupti: takes kernels', copies' and fills' times from a CUPTI that is loaded at run
// time. Graph launches and the program's events are still timed by events.
#pragma once

#include "preload/sources/timing/state.h"

bool cupti_is_active(void);
// CUPTI's number for the API call that this thread entered last.
uint32_t cupti_last_correlation(void);
// Under the lock: its records will be joined to this operation.
void cupti_expect(const struct operation *operation);
// For the poller: turns CUPTI's finished buffers into records.
void cupti_collect(bool is_urgent);
