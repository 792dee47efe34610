#include "record/arena.h"

#include "base/memory.h"

#include <errno.h>
#include <stdatomic.h>

enum {
    UNIT = 8,
    UNITS_PER_CHUNK = 1 << 15,
    CHUNK_COUNT = 256
};

static _Atomic(char *) chunks[CHUNK_COUNT];
static _Atomic uint32_t next_unit = 1;

static bool ensure_chunk(uint32_t index)
{
    if (atomic_load(&chunks[index]))
        return true;
    int saved_errno = errno;
    char *absent = NULL;
    char *chunk = memory_zeroed((size_t)UNIT * UNITS_PER_CHUNK);
    if (chunk && !atomic_compare_exchange_strong(&chunks[index], &absent, chunk))
        memory_free(chunk);
    errno = saved_errno;
    return chunk != NULL;
}

arena_id arena_allocate(size_t size)
{
    size_t units = round_up(size, UNIT) / UNIT;
    uint32_t seen = atomic_load(&next_unit);
    uint32_t start;
    do {
        bool straddles = seen % UNITS_PER_CHUNK + units > UNITS_PER_CHUNK;
        start = straddles ? (uint32_t)round_up(seen, UNITS_PER_CHUNK) : seen;
        if (units > UNITS_PER_CHUNK || start / UNITS_PER_CHUNK >= CHUNK_COUNT)
            return 0;
    } while (!atomic_compare_exchange_weak(&next_unit, &seen, start + (uint32_t)units));
    return ensure_chunk(start / UNITS_PER_CHUNK) ? start : 0;
}

void *arena_at(arena_id id)
{
    char *chunk = atomic_load_explicit(&chunks[id / UNITS_PER_CHUNK], memory_order_acquire);
    return chunk + (size_t)(id % UNITS_PER_CHUNK) * UNIT;
}
