#include "base/backing.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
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

void backing_start(void *mapping)
{
    for (size_t i = 0; i < COUNT_OF(states); i++)
        atomic_store_explicit(&states[i], UNIT_UNTOUCHED, memory_order_relaxed);
    recording.shared_start = mapping;
}

void backing_forget(void)
{
    recording = (struct recording){0};
}

// Where the program would get a signal, the kernel gets an error. So it writes first.
static enum unit_state touch(char *unit)
{
    for (char *page = unit; page < unit + BACKING_UNIT; page += SMALLEST_PAGE) {
        if (syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, page, KERNEL_MASK_SIZE) == 0) {
            memset(page, 0, KERNEL_MASK_SIZE);
            continue;
        }
        (void)mmap(unit, BACKING_UNIT, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        if (recording.is_partly_private)
            atomic_store(recording.is_partly_private, true);
        return UNIT_PRIVATE;
    }
    return UNIT_SHARED;
}

// A signal handler must not wait for a unit that its own thread is providing.
static __attribute__((noinline)) void provide_unit(size_t unit)
{
    int saved_errno = errno;
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    uint8_t untouched = UNIT_UNTOUCHED;
    if (atomic_compare_exchange_strong(&states[unit], &untouched, UNIT_IN_PROGRESS))
        atomic_store(&states[unit], touch(recording.shared_start + unit * BACKING_UNIT));
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    while (atomic_load(&states[unit]) == UNIT_IN_PROGRESS)
        sched_yield();
    errno = saved_errno;
}

bool backing_provide(void *address, size_t size)
{
    if (!recording.shared_start || !size)
        return true;
    size_t offset = (size_t)((char *)address - recording.shared_start);
    bool is_shared = true;
    for (size_t unit = offset / BACKING_UNIT; unit <= (offset + size - 1) / BACKING_UNIT; unit++) {
        if (UNLIKELY(atomic_load(&states[unit]) < UNIT_SHARED))
            provide_unit(unit);
        is_shared &= atomic_load(&states[unit]) == UNIT_SHARED;
    }
    return is_shared;
}
