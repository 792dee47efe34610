// Takes the calling thread's stack, with its native and Python frames in order. It keeps errno.
#pragma once

#include "preload/unwind/native.h"

struct other_thread {
    const void *python_state;
    uint64_t pthread;
    const char *name;
};

// `from` is where the program entered cutrace. `other` is NULL for the calling thread, or else one
// that cannot return from its call meanwhile.
stack_id stack_capture(struct registers from, const struct other_thread *other);
// After a module was unloaded.
void stack_notice_unload(void);
