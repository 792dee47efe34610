// A call, a piece of work on a device, or an edge of something, decoded. Its names are rows of its
// process's catalog.
#pragma once

#include "api/api.h"

enum event_kind {
    EVENT_OF_CALL,
    // Says when a call's work ran. It comes by itself only if that call is not in the trace.
    EVENT_OF_TIMING,
    EVENT_OF_WORK, // The same work again, in its place in time.
    EVENT_OF_NODE, // Work inside a graph. It is counted, and never sorted.
    EVENT_OF_GAP,  // Nothing on the device was timed.
    EVENT_OF_CALLBACK,
    EVENT_OF_RANGE_START,
    EVENT_OF_RANGE_END,
    EVENT_OF_SAMPLE, // Of a thread.
    EVENT_OF_STOP,   // Of recording.
    EVENT_OF_START,
    EVENT_OF_NOTHING
};

enum event_flag {
    HAS_FAILED = 1,
    IS_TOLERATED = 2, // A failure that programs reckon with.
    IS_UNFINISHED = 4,
    WAS_NOT_READY = 8,
    BLOCKS = 16,
    GOES_TO_DEVICE = 32,
    GOES_TO_HOST = 64,
    IS_COLLECTIVE = 128,
    IS_NON_BLOCKING = 256, // A new stream that does not wait for the legacy one.
    HOLDS_GIL = 512,
};

struct event {
    uint64_t time_ns, end_ns;
    uint64_t stream; // For a call, attributes.stream_key. For work, the stream's id.
    union {
        uint64_t bytes;
        uint64_t blocks;        // Of a kernel's grid.
        uint64_t handle;        // Of a CUDA event, a graph or a context.
        uint64_t name_hash;     // Of a function that was looked up.
        uint64_t range_key;     // The same for a range's start and its end.
        uint64_t work_start_ns; // A timing's time is that of its call.
        uint64_t call_ns;       // Work has the time of its call, if it has that call's `tid`.
    };
    uint32_t row; // Among the calls, the ranges, the callbacks or the threads' names.
    union {
        uint32_t group;     // Of work.
        uint32_t error_row; // Of a failed call.
        uint32_t state;     // Of a sample: an enum sampled_state.
    };
    uint32_t stack;
    int tid;
    uint16_t flags;
    uint8_t kind, device;
    uint8_t effect; // An enum api_effect. Work that was captured into a graph has none.
};

// When the work of a call ran.
struct timing {
    uint64_t start_ns, end_ns;
    unsigned device;
};

#define EFFECT_BIT(name) (1U << API_##name)
#define WORK_EFFECTS                                                                               \
    (EFFECT_BIT(ENQUEUES_KERNEL) | EFFECT_BIT(ENQUEUES_GRAPH) | EFFECT_BIT(ENQUEUES_COPY) |        \
     EFFECT_BIT(ENQUEUES_FILL))
#define WAIT_EFFECTS                                                                               \
    (EFFECT_BIT(WAITS_FOR_STREAM) | EFFECT_BIT(WAITS_FOR_CONTEXT) | EFFECT_BIT(WAITS_FOR_EVENT))
#define QUERY_EFFECTS (EFFECT_BIT(QUERIES_STREAM) | EFFECT_BIT(QUERIES_EVENT))

// A shorter pause between two calls is part of making them.
#define PAUSE_NS UINT64_C(100000)

static inline bool effect_is_among(unsigned effect, unsigned effects)
{
    return effects >> effect & 1;
}

// False for a call that failed or never returned.
static inline bool event_has_effect(const struct event *event, unsigned effects)
{
    return effect_is_among(event->effect, effects) &&
           !(event->flags & (HAS_FAILED | IS_UNFINISHED));
}

static inline uint64_t event_ns(const struct event *event)
{
    return event->end_ns - event->time_ns;
}
