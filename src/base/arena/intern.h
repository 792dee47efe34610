// One lasting copy of each run of bytes, so that a number can stand for it. It takes no lock, and
// any thread may call. Two threads that add the same bytes at once get the same id.
#pragma once

#include "base/arena/arena.h"

struct interned {
    arena_id next;
    uint32_t size;
    _Alignas(8) uint8_t bytes[]; // A zero follows them.
};

// Zero if the bytes are new, and the arena already holds `arena_limit` bytes.
arena_id intern(const void *bytes, size_t size, size_t arena_limit);

static inline const struct interned *interned_at(arena_id id)
{
    return arena_at(id);
}

static inline const void *interned_bytes(arena_id id)
{
    return interned_at(id)->bytes;
}
