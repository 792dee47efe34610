#include "base/arena.h"

#include "base/backing.h"

#include <errno.h>
#include <sys/mman.h>

_Atomic(char *) arena_start;
static _Atomic uint32_t next_unit = ARENA_FIXED_PART + ARENA_FIXED_UNITS;

static bool ensure_mapped(void)
{
    if (atomic_load(&arena_start))
        return true;
    int saved_errno = errno;
    char *absent = NULL;
    char *start = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED)
        madvise(start, ARENA_SIZE, MADV_NOHUGEPAGE);
    if (start != MAP_FAILED && !atomic_compare_exchange_strong(&arena_start, &absent, start))
        munmap(start, ARENA_SIZE);
    errno = saved_errno;
    return start != MAP_FAILED;
}

arena_id arena_allocate(size_t size)
{
    size_t units = round_up(size, ARENA_UNIT) / ARENA_UNIT;
    uint32_t start = atomic_load(&next_unit);
    do {
        if (start + units > ARENA_SIZE / ARENA_UNIT || !ensure_mapped())
            return 0;
    } while (!atomic_compare_exchange_weak(&next_unit, &start, start + (uint32_t)units));
    return start;
}

size_t arena_used(void)
{
    return (size_t)atomic_load_explicit(&next_unit, memory_order_relaxed) * ARENA_UNIT;
}

// While a mirror starts, this also meets memory that other threads are filling in. It skips zeros,
// so that it never undoes what they publish.
RUNS_FIRST void arena_publish(arena_id id, size_t size)
{
    volatile uint64_t *mirror = (volatile uint64_t *)atomic_load(&recording.arena_mirror);
    if (!mirror)
        return;
    const volatile uint64_t *source = arena_at(0);
    uint64_t end = id + round_up(size, ARENA_UNIT) / ARENA_UNIT;
    backing_provide((uint64_t *)mirror + id, size);
    for (uint64_t unit = id; unit < end; unit++)
        if (source[unit])
            mirror[unit] = source[unit];
    _Atomic uint64_t *used = (_Atomic uint64_t *)mirror;
    for (uint64_t seen = atomic_load(used); seen < end;)
        atomic_compare_exchange_weak(used, &seen, end);
}

void arena_start_mirror(char *mirror)
{
    if (!ensure_mapped())
        return;
    backing_provide(mirror, ARENA_UNIT);
    atomic_store(&recording.arena_mirror, mirror);
    arena_publish(ARENA_FIXED_PART, arena_used() - ARENA_UNIT);
}

void *arena_adopt(uint64_t units)
{
    if (units > ARENA_SIZE / ARENA_UNIT || !ensure_mapped())
        return NULL;
    atomic_store(&next_unit, (uint32_t)max_u64(units, atomic_load(&next_unit)));
    return arena_at(0);
}
