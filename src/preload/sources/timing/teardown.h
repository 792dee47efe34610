// Keeps the poller out of a context while a call may destroy it, and forgets it afterwards.
#pragma once

#include "preload/sources/timing/observe.h"

void teardown_before_stream(struct observed_call *observed);
void teardown_after_creating_context(struct observed_call *observed);
void teardown_before_context(struct observed_call *observed);
void teardown_before_reset(struct observed_call *observed);
void teardown_after(struct observed_call *observed);

// Only the last release of a primary context destroys it. A green context holds a retain.
void teardown_before_green_context(struct observed_call *observed);
void teardown_before_release(struct observed_call *observed);
void teardown_after_release(struct observed_call *observed);
void teardown_before_retain(struct observed_call *observed);
void teardown_after_retain(struct observed_call *observed);
