// Which kernels have been launched a few times with which grids and blocks, as a bit for each. Any
// thread may call these. Two shapes may share a bit, and the second then has no first launch.
#pragma once

#include "base/map.h"
#include "preload/session/pointees.h"

#include <stdatomic.h>

enum {
    SHAPE_KEY_BITS = 18,
    // The grid, the block and the dynamic shared memory, in every form of launch that has them.
    SHAPE_VALUES = 7
};

extern HIDDEN _Atomic uint64_t known_shapes[(1 << SHAPE_KEY_BITS) / 64];

// It leaves out the block's depth, which is the first argument that no register holds.
static ALWAYS_INLINE uint32_t shape_key(uint64_t kernel, const uint32_t shape[5])
{
    uint32_t sum = shape[0] + shape[1] * 0x9e3779b1U + shape[2] * 0x85ebca6bU +
                   shape[3] * 0xc2b2ae35U + shape[4] * 0x27d4eb2fU;
    return (uint32_t)((kernel + ((uint64_t)sum << 14)) * GOLDEN_RATIO >> (64 - SHAPE_KEY_BITS));
}

static ALWAYS_INLINE bool shape_is_known(uint32_t key)
{
    return atomic_load_explicit(&known_shapes[key / 64], memory_order_relaxed) >> key % 64 & 1;
}

// These take a launch that succeeded.
void shape_read(const struct finished_call *call, uint32_t shape[SHAPE_VALUES]);
uint32_t shape_key_of(const struct finished_call *call);
