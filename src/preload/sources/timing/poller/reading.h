// Turns pairs of events that the device has reached into records, and marks the gaps between them.
#pragma once

#include "preload/sources/timing/state.h"

// For the poller. True if operations are still waiting. The last pass also marks what will now
// never be measured.
bool reading_pass(bool is_last);
// For a thread with the lock, before a context is forgotten.
void reading_list_unmeasured(struct context *context, struct buffer *gaps);
// Without the lock, since it may wait for the writer. It frees the list.
void reading_emit_gaps(struct buffer *gaps);
// For work that CUPTI timed, in order of time. It takes the lock.
void reading_emit_exact(const struct work_record *work, uint32_t burst);
// False if some context has not yet finished, by that time, the work that it has now.
bool reading_await_queued_work(uint64_t end_ns);
