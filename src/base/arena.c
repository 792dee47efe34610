#include "base/arena.h"

#include "base/memory.h"

#include <errno.h>

_Atomic(char *) arena_chunks[ARENA_CHUNK_COUNT];
static _Atomic uint32_t next_unit = 1;

static bool ensure_chunk(uint32_t index)
{
    if (atomic_load(&arena_chunks[index]))
        return true;
    int saved_errno = errno;
    char *absent = NULL;
    char *chunk = memory_zeroed((size_t)ARENA_UNIT * ARENA_UNITS_PER_CHUNK);
    if (chunk && !atomic_compare_exchange_strong(&arena_chunks[index], &absent, chunk))
        memory_free(chunk);
    errno = saved_errno;
    return chunk != NULL;
}

arena_id arena_allocate(size_t size)
{
    size_t units = round_up(size, ARENA_UNIT) / ARENA_UNIT;
    uint32_t seen = atomic_load(&next_unit);
    uint32_t start;
    do {
        bool straddles = seen % ARENA_UNITS_PER_CHUNK + units > ARENA_UNITS_PER_CHUNK;
        start = straddles ? (uint32_t)round_up(seen, ARENA_UNITS_PER_CHUNK) : seen;
        if (units > ARENA_UNITS_PER_CHUNK || start / ARENA_UNITS_PER_CHUNK >= ARENA_CHUNK_COUNT)
            return 0;
    } while (!atomic_compare_exchange_weak(&next_unit, &seen, start + (uint32_t)units));
    return ensure_chunk(start / ARENA_UNITS_PER_CHUNK) ? start : 0;
}

size_t arena_used(void)
{
    return (size_t)atomic_load_explicit(&next_unit, memory_order_relaxed) * ARENA_UNIT;
}
