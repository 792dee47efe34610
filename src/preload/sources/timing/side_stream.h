// A timed event between two kernels makes the second wait for the whole of the first, even if it
// was launched to overlap. An event that keeps no time does not. So such a stream gets only those,
// as markers, and a stream of cutrace's own waits for each and records the timed event.
#pragma once

#include "preload/session/pointees.h"
#include "preload/sources/timing/state.h"

// For any operation, before its call.
bool launch_asks_for_overlap(const struct finished_call *call);
// For an operation whose stream has no side stream yet. Its context must be current.
bool side_stream_create_for(struct operation *operation);
// Records an event that is reached when the work so far in the operation's stream is done.
bool operation_record_event(const struct operation *operation, uint64_t event);
