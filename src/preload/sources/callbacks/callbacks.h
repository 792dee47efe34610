// Times stream callbacks. Only the function is replaced, by a thunk that stands for that function
// alone. The program's data passes through untouched, and nothing is allocated for a call, so a
// callback that is skipped after an error or replayed by a graph needs no care.
#pragma once

#include "preload/sources/timing/observe.h"

void callbacks_before(struct observed_call *observed);
void callbacks_after(struct observed_call *observed);
// A captured callback is a graph's node, and the program must read its own function back.
void callbacks_hide_in_host_node(struct observed_call *observed);
void callbacks_hide_in_any_node(struct observed_call *observed);
// When a context ends, its callbacks will never run. This expects the lock.
void callbacks_forget_queued(uint64_t context);
