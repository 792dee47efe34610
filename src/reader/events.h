// One process's calls and work, put in order of time. A trace holds them in batches, by thread, so
// they wait here until enough have gathered. One that comes too late even for that is played late.
#pragma once

#include "analysis/model/roles.h"
#include "base/buffer.h"

enum happening_kind {
    HAPPENS_CALL,
    HAPPENS_TIMED_LAUNCH, // Inside a call, whose work ran from `work_start_ns` to `end_ns`.
    HAPPENS_WORK,         // The same again, when it starts.
    HAPPENS_GAP,          // Nothing on the device was timed.
    HAPPENS_CALLBACK,
    HAPPENS_RANGE_START,
    HAPPENS_RANGE_END,
    HAPPENS_STOP, // Of recording.
    HAPPENS_START,
};

enum happening_flag {
    HAS_FAILED = 1,
    WAS_NOT_READY = 2,
    GOES_TO_DEVICE = 4,
    GOES_TO_HOST = 8,

    IS_ASYNCHRONOUS = 32,
    IS_COLLECTIVE = 64,
    IS_NON_BLOCKING = 128, // A new stream that does not wait for the legacy one.
};

struct happening {
    uint64_t time_ns, end_ns;
    union {
        uint64_t bytes;
        uint64_t blocks; // Of a kernel's grid.
        uint64_t work_start_ns;
        uint64_t range_key;     // The same for a range's start and its end.
        uint64_t function_hash; // Of the name that was looked up.
    };
    uint64_t stream; // A key: see outcome.stream_key.
    uint32_t row;    // Among the calls, ranges or callbacks; for a failed call, the errors.
    uint32_t group;  // Of its work.
    uint32_t stack;
    int tid;
    uint32_t shape; // A hash of a launch's kernel and dimensions.
    uint8_t kind, role, device, flags;
};

// Start with all zeros, and set the last two.
struct happenings {
    struct buffer waiting, runs;
    uint64_t played_until_ns;
    void (*play)(void *context, const struct happening *happening);
    void *context;
};

void happenings_add(struct happenings *happenings, const struct happening *happening);
// Plays the rest, and frees them.
void happenings_finish(struct happenings *happenings);

static inline uint64_t happening_ns(const struct happening *happening)
{
    return happening->end_ns - happening->time_ns;
}
