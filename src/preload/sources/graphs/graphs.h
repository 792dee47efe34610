// What each launch of a graph runs, and the twins that time its nodes.
#pragma once

#include "base/arena/arena.h"

// The graph_launch of this thread's launch, from before its call to the end of its record.
extern THREAD_LOCAL arena_id graphs_last_launch;

// Without the lock, before a call that may destroy the context with this handle, or the primary one
// of this device.
void graphs_before_teardown(uint64_t context, int device);
