#include "base/os/pages.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    _Atomic(void *) start;
    _Atomic size_t size; // Set last, and cleared first.
} listed[PAGES_LISTED];

// Sanitizers replace munlock() with a warning.
static void unlock(void *start, size_t size)
{
    syscall(SYS_munlock, start, size);
}

// A new mapping counts against the limit on locked memory. One that grows while unlocked does not.
static void *map_past_lock_limit(size_t size, int flags, int fd)
{
    void *seed = mmap(NULL, 1, PROT_NONE, flags, fd, 0);
    if (seed == MAP_FAILED)
        return seed;
    unlock(seed, 1);
    void *grown = mremap(seed, 1, size, MREMAP_MAYMOVE);
    if (grown == MAP_FAILED)
        munmap(seed, 1);
    return grown;
}

// The kernel does not make locked pages resident while they have no access.
void *pages_map(size_t size, int protection, int flags, int fd)
{
    void *start = mmap(NULL, size, PROT_NONE, flags, fd, 0);
    if (start == MAP_FAILED && errno == EAGAIN)
        start = map_past_lock_limit(size, flags, fd);
    if (start == MAP_FAILED)
        return NULL;
    unlock(start, size);
    if (protection != PROT_NONE && mprotect(start, size, protection) != 0) {
        munmap(start, size);
        return NULL;
    }
    for (size_t i = 0; i < PAGES_LISTED; i++) {
        void *vacant = atomic_load(&listed[i].start);
        if (!vacant && atomic_compare_exchange_strong(&listed[i].start, &vacant, start)) {
            atomic_store(&listed[i].size, round_up(size, (size_t)getpagesize()));
            break;
        }
    }
    return start;
}

void pages_unmap(void *start, size_t size)
{
    for (size_t i = 0; i < PAGES_LISTED; i++) {
        if (atomic_load(&listed[i].start) == start) {
            atomic_store(&listed[i].size, 0);
            atomic_store(&listed[i].start, NULL);
            break;
        }
    }
    munmap(start, size);
}

struct address_span pages_listed_at(size_t position)
{
    uintptr_t start = (uintptr_t)atomic_load(&listed[position].start);
    return (struct address_span){start, start ? start + atomic_load(&listed[position].size) : 0};
}
