// What the path of a call reads from sources directly, since it cannot afford a call through
// struct source: whether work may be captured, a kernel's or a graph's name, whether its shape is
// new, whether a node's update is like its last, and the two filters below. dlsym tells of a
// profiler that is starting, and of JAX's plugin.
#pragma once

#include "preload/sources/capture/capture.h"
#include "preload/sources/cupti/rivals.h"
#include "preload/sources/graphs/graphs.h"
#include "preload/sources/graphs/settled.h"
#include "preload/sources/jax/jax.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/places/places.h"
#include "preload/sources/places/shapes.h"
#include "preload/sources/timing/gate.h"

// Whether a call with this gate has to be observed. It may use up one of timing's skips.
static ALWAYS_INLINE bool sources_want_call(const _Atomic bool *gate)
{
    return UNLIKELY(atomic_load_explicit(gate, memory_order_relaxed)) &&
           !(gate == &gpu_gate_is_open && gpu_skips_this());
}

// cuBLAS and cuDNN ask for the same functions at every step. Such a call is forwarded unobserved,
// and its observers run afterwards if sources_is_news() says so.
static ALWAYS_INLINE bool sources_observe_only_news(enum api_id id)
{
    return id == API_cuKernelGetFunction;
}

static ALWAYS_INLINE bool sources_is_news(const uint64_t *words, uint64_t result)
{
    return (uint32_t)result == CUDA_SUCCESS && words[0] &&
           !kernel_recall(kernel_alias_key(*(const uint64_t *)as_pointer(words[0]), words[1]));
}
