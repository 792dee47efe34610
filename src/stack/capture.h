// Takes the calling thread's stack, with its native and Python frames in order. It keeps errno.
#pragma once

#include "stack/native.h"

// `from` is where the program entered cutrace.
stack_id stack_capture(struct registers from);
struct other_thread {
    const void *python_state;
    uint64_t pthread;
    const char *name;
};

// The same for a thread that cannot return from its call meanwhile.
stack_id stack_capture_of(struct registers from, const struct other_thread *thread);
// After a module was unloaded.
void stack_notice_unload(void);
