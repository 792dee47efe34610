// The names of CUfunction and CUkernel handles. They are learnt on the calling thread, because a
// handle may be gone, or mean another kernel, by the time the writer sees it. Takes no lock.
#pragma once

#include "base/map.h"
#include "preload/session/pointees.h"

#include <stdatomic.h>

// Zero if the name is unknown. Only a handle that the driver has just accepted is asked about.
name_id kernel_name(uint64_t handle, bool was_accepted);

struct launched_kernel {
    name_id name;
    bool is_first_launch;
};

// For a launch that succeeded.
struct launched_kernel kernel_launched(uint64_t handle);

// What kernel_launched() last said of a handle, in one word: the name, under a hash of the handle
// and of the count of unloads. A launch can fetch that one line ahead of time.
enum {
    RECENT_KERNEL_BITS = 12
};
extern HIDDEN _Atomic uint64_t recent_kernels[1 << RECENT_KERNEL_BITS];
extern HIDDEN _Atomic uint32_t kernel_epoch;

static inline _Atomic uint64_t *kernel_recent_place(uint64_t handle)
{
    return &recent_kernels[handle * GOLDEN_RATIO >> (64 - RECENT_KERNEL_BITS)];
}

// The next bits of the same product, which spreads handles most evenly of all.
static inline uint32_t kernel_tag(uint64_t handle, uint32_t epoch)
{
    return (uint32_t)(handle * GOLDEN_RATIO >> (32 - RECENT_KERNEL_BITS)) + epoch;
}

// The key, among the recent handles, of an answer that cuKernelGetFunction has given before.
static inline uint64_t kernel_alias_key(uint64_t function, uint64_t kernel)
{
    return function + kernel * GOLDEN_RATIO;
}

// The same for what kernel_name() said. A handle's own key would say that it has been launched.
static inline uint64_t kernel_name_key(uint64_t handle)
{
    return kernel_alias_key(handle, 1);
}

// Zero if kernel_launched() has to be asked.
static inline name_id kernel_recall(uint64_t handle)
{
    uint64_t recent = atomic_load_explicit(kernel_recent_place(handle), memory_order_acquire);
    uint32_t epoch = atomic_load_explicit(&kernel_epoch, memory_order_relaxed);
    return LIKELY(recent >> 32 == kernel_tag(handle, epoch)) ? (name_id)recent : 0;
}

// A CUfunction_attribute of either kind of handle, after kernel_name() has seen it. 0 if unknown.
uint32_t kernel_attribute(uint64_t handle, int attribute, int device);

// Likewise. It fails past the last parameter, and gives CUDA_ERROR_NOT_SUPPORTED before CUDA 12.4.
int kernel_param_layout(uint64_t handle, unsigned position, uint64_t *offset, uint64_t *size);

static ALWAYS_INLINE name_id kernel_name_of_call(const struct finished_call *call)
{
    struct api_place place = call->function->kernel;
    if (place.size)
        return kernel_name(place_read(call, place, 0), call->succeeded);
    return UNLIKELY(call->function->work_name) ? names_add(call->function->work_name) : 0;
}
