// The calling thread's part of device timing: it puts an event on each side of an operation, and
// leaves the pair for the poller.
#pragma once

#include "preload/sources/source.h"
#include "preload/sources/timing/gate.h"
#include "preload/sources/timing/state.h"

// For `admits`, in a source that uses the state or the poller.
bool timing_admits_thread(void);
void timing_before(struct observed_call *observed);
// For the launch of a twin, whatever the budget says. False if it cannot be timed now.
bool timing_before_twin(struct observed_call *observed, struct marks *marks);
// Begins or ends a span in which this thread's kernels are timed, whatever the budget says.
void timing_demand(bool begins);
void timing_after(struct observed_call *observed);
// Under the lock: leaves an operation whose events are recorded for the poller.
void timing_submit(struct operation *operation);
// Times the moment at which the device reaches an event that the program has just recorded.
void timing_follow_event(struct observed_call *observed, uint64_t event);
// For the poller, under the lock: lets operations be looked at again when the budget allows.
void timing_reopen_gate(bool regardless);
