// Reads a thread's Python frames from the interpreter's memory. They cannot change while that
// thread is inside a call to C, so this needs no GIL, which could take milliseconds or deadlock.
#pragma once

#include "api/places.h"
#include "base/arena/frames.h"
#include "base/os/copier.h"
#include "preload/unwind/python.h"

enum {
    PYTHON_MAX_FRAMES = 128
};

// It is in no traceback either.
#define PYTHON_HIDDEN_FRAME UINT32_MAX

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

// These two are for the objects of a thread that runs on. `frame` is a copy. False or zero if what
// they point to is not what it should be.
bool python_identify_copy(const struct interpreter *interpreter, struct copier *copier,
                          const uint8_t *frame, frame_id *id);
name_id python_copy_text(const struct interpreter *interpreter, struct copier *copier,
                         uint64_t string);

static inline uint64_t python_code_of(const struct python_layout *layout, const uint8_t *frame)
{
    return load_integer(frame + layout->frame_code, sizeof(void *)) &
           ~(uint64_t)PYTHON_REFERENCE_TAGS;
}

static inline bool python_is_shim(const struct python_layout *layout, const uint8_t *frame)
{
    return layout->frame_owner && frame[layout->frame_owner] >= PYTHON_FIRST_SHIM_OWNER;
}
