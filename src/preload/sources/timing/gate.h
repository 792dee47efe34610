// How a launch learns, at the cost of a load or two, that it is not going to be timed.
#pragma once

#include "base/common.h"

#include <stdatomic.h>

// Whether operations have to be looked at. While it is false, a launch costs nothing more.
extern HIDDEN _Atomic bool gpu_gate_is_open;

// Operations that pass the open gate untimed. Threads may race for it, since any count will do.
extern HIDDEN _Atomic uint64_t gpu_skips_left;

static inline bool gpu_skips_this(void)
{
    uint64_t left = atomic_load_explicit(&gpu_skips_left, memory_order_relaxed);
    if (left)
        atomic_store_explicit(&gpu_skips_left, left - 1, memory_order_relaxed);
    return left;
}
