// Tells work that went into a graph from work that ran. Any calling thread may ask.
#pragma once

#include "preload/session/pointees.h"

#include <stdatomic.h>

// Captures that began and have not been seen to end. Without one, no stream is asked about.
extern HIDDEN _Atomic uint64_t captures_open;

static inline bool capture_may_be_open(void)
{
    return atomic_load_explicit(&captures_open, memory_order_relaxed);
}

enum {
    HANDLE_LEGACY = 1,
    HANDLE_PER_THREAD = 2
};

// The call's stream, with the default one spelled out. It may be asked before the call too.
uint64_t call_stream(const struct finished_call *call);
uint64_t stream_spelled_out(uint64_t stream, const struct api_function *function);
// False if the stream is being captured, or if using it would ruin another stream's capture.
bool stream_is_free_of_capture(uint64_t stream);
bool capture_ask_driver(const struct finished_call *call);

static inline bool call_was_captured(const struct finished_call *call)
{
    return UNLIKELY(capture_may_be_open()) && call->function->stream.size && call->succeeded &&
           capture_ask_driver(call);
}
