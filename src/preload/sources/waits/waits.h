// Flows from an event's record to the waits on it, and from a blocking call to the work that it
// waits for.
#pragma once

#include "preload/sources/timing/observe.h"

void waits_after_record(struct observed_call *observed);
void waits_forget_event(struct observed_call *observed);
void waits_after_stream_wait(struct observed_call *observed);
void waits_before_event_sync(struct observed_call *observed);
void waits_before_stream_sync(struct observed_call *observed);
void waits_before_context_sync(struct observed_call *observed);
