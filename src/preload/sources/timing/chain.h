// Timing with only one or two hardware queues. An event that waits behind a kernel would keep other
// streams from starting there. But a launch that directly follows another on the same stream waits
// in just that way, so events go only between two such launches. An operation is thus timed when it
// has such a neighbour on each side, and is left open until the second comes.
#pragma once

#include "preload/sources/source.h"
#include "preload/sources/timing/state.h"

// The first and the last operation of a burst get no times.
enum {
    CHAIN_EXTRA_OPERATIONS = 4
};

bool chain_is_needed(void);
// Before each launch, without the lock. It settles the open operation, and returns whether an event
// may go before this launch. `waits` is false for one that may overlap its predecessor.
bool chain_extend(const struct stream_identity *identity, bool waits);
// After the launch, under the lock.
void chain_hold(struct operation *operation);
// For anything else that enters a stream.
void chain_break(struct observed_call *observed);
const struct observer *chain_observer_for(const struct api_function *function);
