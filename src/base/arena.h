// Memory that is never freed or moved, named by 32-bit ids. It takes no lock, so any thread may
// use it, in a signal handler or right after a fork too.
#pragma once

#include "base/common.h"

#include <stdatomic.h>

// Zero is no block.
typedef uint32_t arena_id;

// Zeroed memory, or 0 once the arena's 64 MiB are used up.
arena_id arena_allocate(size_t size);
size_t arena_used(void);

enum {
    ARENA_UNIT = 8,
    ARENA_UNITS_PER_CHUNK = 1 << 15,
    ARENA_CHUNK_COUNT = 256
};
extern _Atomic(char *) arena_chunks[ARENA_CHUNK_COUNT];

static inline void *arena_at(arena_id id)
{
    char *chunk =
        atomic_load_explicit(&arena_chunks[id / ARENA_UNITS_PER_CHUNK], memory_order_acquire);
    return chunk + (size_t)(id % ARENA_UNITS_PER_CHUNK) * ARENA_UNIT;
}
