#include "base/arena.h"

#include <errno.h>
#include <sys/mman.h>

_Atomic(char *) arena_start;
static _Atomic uint32_t next_unit = 1;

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
