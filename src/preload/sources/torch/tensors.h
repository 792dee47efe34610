// The blocks inside PyTorch's cache. Its allocator reports each one while it holds its own lock,
// of which each device has one.
#pragma once

#include "preload/sources/memory/allocations.h"
#include "preload/sources/pools/pools.h"
#include "preload/unwind/python.h"

// These are steps, whose words are the arguments of PyTorch's function.
// (address, size or minus it, allocated, reserved, device)
void tensors_after_report(struct observed_call *observed);
// (size, allocated, reserved, device)
void tensors_after_lack(struct observed_call *observed);
// Its totals made no sense.
bool tensors_are_given_up(void);

// MAX_DEVICES for any device but a GPU. c10::Device is a byte for the type and a byte for the
// index.
static ALWAYS_INLINE uint8_t tensors_device(uint64_t device)
{
    const uint8_t cuda = 1, index = (uint8_t)(device >> 8);
    return (uint8_t)device == cuda && index < MAX_DEVICES ? index : MAX_DEVICES;
}

// True if the report is dealt with, as nearly all are. Otherwise it needs tensors_after_report().
static ALWAYS_INLINE bool tensors_pass(const uint64_t words[5])
{
    uint8_t device = tensors_device(words[4]);
    if (UNLIKELY(device == MAX_DEVICES))
        return true;
    struct block_pool *pool =
        atomic_load_explicit(&block_pools[POOL_OF_TORCH][device], memory_order_acquire);
    if (UNLIKELY(!pool || words[3] != pool->reserved))
        return false;
    if ((int64_t)words[1] > 0) {
        if (allocations_last_site || !sampler_passes(&pool->sampler, words[1]))
            return false;
    } else {
        if (pool_may_follow(pool, words[0], -words[1]) || python_is_shutting_down())
            return false;
        sampler_see_free(&pool->sampler, -words[1]);
    }
    pool_set_total(pool, words[2]);
    return true;
}
