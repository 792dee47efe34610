// Takes the calling thread's stack, with its native and Python frames in order. It keeps errno.
#pragma once

#include "stack/native.h"

// `from` is where the program entered cutrace.
stack_id stack_capture(struct registers from);
// After a module was unloaded.
void stack_notice_unload(void);
