// An event that waits behind a kernel holds up one of the device's hardware queues. If all are
// held up, no other stream can start work, and kernels that wait for each other never finish. So
// cutrace leaves queues free, by timing only a few busy streams at once.
#pragma once

#include "preload/sources/timing/state.h"

unsigned queues_count(void);
// Whether no stream can have a pair of events without holding up the others.
bool queues_are_few(void);
// Whether this stream may take events now. It expects the lock, and may drop it for a moment.
bool queues_have_room_for(struct stream *stream);
void queues_hold_for(struct stream *stream);
