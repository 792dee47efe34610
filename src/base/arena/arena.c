#include "base/arena/arena.h"

#include "base/os/backing.h"
#include "base/os/pages.h"

#include <errno.h>

_Atomic(char *) arena_start;
static _Atomic uint32_t next_unit = ARENA_FIXED_PART + ARENA_FIXED_UNITS;
static _Atomic size_t usable_size;

// The arena is made writable only as it is used, because mlockall() would make every writable page
// resident.
static COLD_CODE bool extend(size_t size)
{
    int saved_errno = errno;
    char *absent = atomic_load(&arena_start);
    char *fresh = absent ? NULL : pages_map_private(ARENA_SIZE, PROT_NONE);
    if (fresh)
        madvise(fresh, ARENA_SIZE, MADV_NOHUGEPAGE);
    if (fresh && !atomic_compare_exchange_strong(&arena_start, &absent, fresh))
        pages_unmap(fresh, ARENA_SIZE);
    char *start = atomic_load(&arena_start);
    size = round_up(size, MIB);
    bool is_extended = start && mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
    if (is_extended)
        atomic_store(&usable_size, size);
    errno = saved_errno;
    return is_extended;
}

static bool ensure_usable(uint64_t units)
{
    return units <= ARENA_SIZE / ARENA_UNIT &&
           (units * ARENA_UNIT <= atomic_load(&usable_size) || extend(units * ARENA_UNIT));
}

arena_id arena_allocate(size_t size)
{
    size_t units = round_up(size, ARENA_UNIT) / ARENA_UNIT;
    uint32_t start = atomic_load(&next_unit);
    do {
        if (!ensure_usable(start + units))
            return 0;
    } while (!atomic_compare_exchange_weak(&next_unit, &start, start + (uint32_t)units));
    return start;
}

size_t arena_used(void)
{
    return (size_t)atomic_load_explicit(&next_unit, memory_order_relaxed) * ARENA_UNIT;
}

// The first copy to a mirror races with threads that are still filling in their blocks. Zeros are
// skipped, so that it never overwrites what those threads have published.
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
    if (!ensure_usable(atomic_load(&next_unit)))
        return;
    backing_provide(mirror, ARENA_UNIT);
    atomic_store(&recording.arena_mirror, mirror);
    arena_publish(ARENA_FIXED_PART, arena_used() - ARENA_UNIT);
}

void *arena_adopt(uint64_t units)
{
    if (!ensure_usable(max_u64(units, ARENA_SIZE / ARENA_UNIT)))
        return NULL;
    atomic_store(&next_unit, (uint32_t)max_u64(units, atomic_load(&next_unit)));
    return arena_at(0);
}
