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

// Records name things by their ids, so what never changes is copied to a mirror in shared memory.
// The arena itself stays private, because a forked child goes on using it.
void arena_start_mirror(char *mirror);
void arena_publish(arena_id id, size_t size);
// For another process, with an empty arena: reserves that many units, and returns where to copy a
// mirror to.
void *arena_adopt(uint64_t units);

#define ARENA_SIZE (64 * MIB)
enum {
    ARENA_UNIT = 8,
    // These units are never allocated. In a mirror, the first one holds the count of those in use.
    ARENA_FIXED_PART = 1,
    ARENA_FIXED_UNITS = 256
};
extern _Atomic(char *) arena_start;

static ALWAYS_INLINE void *arena_at(arena_id id)
{
    return atomic_load_explicit(&arena_start, memory_order_relaxed) + (size_t)id * ARENA_UNIT;
}
