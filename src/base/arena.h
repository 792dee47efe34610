// Memory that is never freed or moved, named by 32-bit ids. It takes no lock, so any thread may
// use it, in a signal handler or right after a fork too.
#pragma once

#include "base/common.h"

#include <stdatomic.h>

// Zero is no block.
typedef uint32_t arena_id;

// Zeroed memory, or 0 once the arena is used up.
arena_id arena_allocate(size_t size);
size_t arena_used(void);

#define ARENA_SIZE (64 * MIB)
enum {
    ARENA_UNIT = 8
};
extern _Atomic(char *) arena_start;

static ALWAYS_INLINE void *arena_at(arena_id id)
{
    return atomic_load_explicit(&arena_start, memory_order_relaxed) + (size_t)id * ARENA_UNIT;
}
