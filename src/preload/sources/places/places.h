// Takes stacks inside the budget, from which a reader can tell every call's place in the program:
// of the operations in a burst, of what their threads do between them, and of each first launch.
#pragma once

#include "preload/sources/source.h"

// For each operation that is looked at, before its call. Returns the time that its stack took.
uint64_t places_take_operation(struct observed_call *observed, bool is_in_burst);
// Whether something other than an operation may have a stack now, since its thread is in a burst.
// Pay the budget for it.
bool places_admit_companion(void);
// For a launch whose shape is new, as it is for its first few. Zero if it gets no stack.
COLD_CODE stack_id places_take_new_shape(struct observed_call *observed, uint32_t shape_key);
