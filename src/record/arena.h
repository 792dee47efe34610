// Memory that is never freed or moved, named by 32-bit ids. It takes no lock, so any thread may
// use it, in a signal handler or right after a fork too.
#pragma once

#include "base/common.h"

// Zero is no block.
typedef uint32_t arena_id;

// Zeroed memory, or 0 once the arena's 64 MiB are used up.
arena_id arena_allocate(size_t size);
void *arena_at(arena_id id);
