// Tells work that went into a graph from work that ran. Any calling thread may ask.
#pragma once

#include "record/pointees.h"

#include <stdatomic.h>

// A program that has never captured is never asked about.
extern _Atomic bool capture_was_ever_begun;

void capture_notice_begin(void);
bool capture_ask_driver(const struct finished_call *call);

static inline bool call_was_captured(const struct finished_call *call)
{
    return UNLIKELY(atomic_load_explicit(&capture_was_ever_begun, memory_order_relaxed)) &&
           call->function->stream.size && call->succeeded && capture_ask_driver(call);
}
