#include "base/os/backing.h"

#include "base/os/pages.h"
#include "base/os/shield.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum unit_state {
    UNIT_UNTOUCHED,
    UNIT_IN_PROGRESS,
    UNIT_SHARED,
    UNIT_PRIVATE
};
enum {
    SMALLEST_PAGE = 4096,
    KERNEL_MASK_SIZE = 8
};

struct recording recording;
static _Atomic uint8_t states[BACKING_MAX / BACKING_UNIT];
static struct backing inherited; // What `recording` held, for a forked child.

void backing_start(struct backing backing)
{
    for (size_t i = 0; i < COUNT_OF(states); i++)
        atomic_store_explicit(&states[i], UNIT_UNTOUCHED, memory_order_relaxed);
    recording.backing = inherited = backing;
}

// A call that the fork interrupted may still touch the parent's pool, so something must be there.
static void map_stand_in(void)
{
    char *start = mmap(inherited.start, inherited.size, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED && start != inherited.start)
        munmap(start, inherited.size);
    for (size_t first = 0, end = 0; start == inherited.start && end < COUNT_OF(states);
         first = ++end) {
        while (end < COUNT_OF(states) && atomic_load(&states[end]) != UNIT_UNTOUCHED)
            end++;
        if (end > first)
            mprotect(start + first * BACKING_UNIT, (end - first) * BACKING_UNIT,
                     PROT_READ | PROT_WRITE);
    }
}

void backing_forget(void)
{
    if (inherited.start)
        map_stand_in();
    inherited = (struct backing){0};
    recording = (struct recording){0};
}

// A store to a page that the file has no room for raises SIGBUS, where a system call only fails. So
// the kernel is made to write to each page first.
static bool touch(char *unit)
{
    for (char *page = unit; page < unit + BACKING_UNIT; page += SMALLEST_PAGE) {
        if (syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, page, KERNEL_MASK_SIZE) != 0)
            return false;
        memset(page, 0, KERNEL_MASK_SIZE);
    }
    return true;
}

static enum unit_state open_unit(const struct backing *backing, char *unit)
{
    // At the limit on mappings, splitting one fails. Opening the whole pool merges them instead.
    if (mprotect(unit, BACKING_UNIT, PROT_READ | PROT_WRITE) != 0)
        mprotect(backing->start, backing->size, PROT_READ | PROT_WRITE);
    if (!backing->has_room || (backing->has_room() && touch(unit)))
        return UNIT_SHARED;
    (void)mmap(unit, BACKING_UNIT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
               -1, 0);
    madvise(unit, BACKING_UNIT, MADV_DONTFORK);
    if (recording.is_partly_private)
        atomic_store(recording.is_partly_private, true);
    return UNIT_PRIVATE;
}

static __attribute__((noinline)) void provide_unit(size_t unit)
{
    int saved_errno = errno;
    shield_raise();
    uint8_t untouched = UNIT_UNTOUCHED;
    if (atomic_compare_exchange_strong(&states[unit], &untouched, UNIT_IN_PROGRESS))
        atomic_store(&states[unit],
                     open_unit(&recording.backing, recording.backing.start + unit * BACKING_UNIT));
    shield_lower();
    while (atomic_load(&states[unit]) == UNIT_IN_PROGRESS)
        sched_yield();
    errno = saved_errno;
}

bool backing_provide(void *address, size_t size)
{
    if (!recording.backing.start || !size)
        return true;
    size_t offset = (size_t)((char *)address - recording.backing.start);
    bool is_shared = true;
    for (size_t unit = offset / BACKING_UNIT; unit <= (offset + size - 1) / BACKING_UNIT; unit++) {
        if (UNLIKELY(atomic_load(&states[unit]) < UNIT_SHARED))
            provide_unit(unit);
        is_shared &= atomic_load(&states[unit]) == UNIT_SHARED;
    }
    return is_shared;
}
