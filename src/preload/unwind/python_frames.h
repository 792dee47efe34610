// Reads a thread's Python frames from the interpreter's memory. They cannot change while that
// thread is inside a call to C, so this needs no GIL, which could take milliseconds or deadlock.
#pragma once

#include "base/arena/frames.h"
#include "preload/unwind/python.h"

enum {
    PYTHON_MAX_FRAMES = 128
};

struct python_frames {
    size_t count;
    bool is_cut;
    frame_id frames[PYTHON_MAX_FRAMES]; // Innermost first.
    // An address inside the native frame that runs each. Zero in 3.9, which keeps none.
    uintptr_t anchors[PYTHON_MAX_FRAMES];
};

// Whether this thread is running weakref's finalizers at exit, just before the shutdown proper.
bool python_is_running_exit_finalizers(void);

void python_read_frames(const struct interpreter *interpreter, const void *thread_state,
                        struct python_frames *out);
// For a thread that is held inside a call. Its state may have been freed since it was noted.
void python_read_others_frames(const struct interpreter *interpreter, const void *thread_state,
                               uint64_t pthread, struct python_frames *out);
