#include "base/os/shield.h"

#include "base/common.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))
enum {
    GLIBC_CANCEL = 32,
    GLIBC_SET_IDS = 33,
    LAST_SIGNAL = 64,
    MOST_NAPS = 100,
    NAP_NS = 100000
};

// A fault whose signal is blocked ends the process, and setuid() waits for every thread.
static const uint64_t held_back = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGILL) |
                                    BIT(SIGTRAP) | BIT(SIGSYS) | BIT(GLIBC_SET_IDS));

// The high half of `installs` counts those that began, and the low half those in flight.
#define INSTALL_BEGINS ((UINT64_C(1) << 32) + 1)
#define NEVER UINT64_MAX
static struct {
    _Atomic uint64_t installs;
    _Atomic uint64_t harmless_at;  // The value of `installs` at which a review found no harm.
    _Atomic unsigned open_shields; // Those that are up without blocking signals.
} handlers = {.harmless_at = NEVER};

static THREAD_LOCAL struct {
    unsigned depth;
    unsigned blocking_depth; // Of the shield that blocked signals, or zero.
    bool is_open;
    int cancel_type, cancel_state;
    uint64_t mask;
} shield;

static void go_deeper(void)
{
    if (shield.depth++ > 0)
        return;
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &shield.cancel_type);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &shield.cancel_state);
}

// Not pthread_sigmask(), which lets a cancellation through that is already on its way.
void shield_raise(void)
{
    if (!shield.blocking_depth) {
        syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held_back, &shield.mask, sizeof shield.mask);
        shield.blocking_depth = shield.depth + 1;
    }
    go_deeper();
}

static bool are_handlers_harmless(void)
{
    return atomic_load(&handlers.harmless_at) == atomic_load(&handlers.installs);
}

void shield_raise_briefly(void)
{
    if (shield.depth == 0 && !are_handlers_harmless()) {
        shield_raise();
        return;
    }
    go_deeper();
    if (shield.depth > 1)
        return;
    // Either this sees a new handler coming, or its installer sees this shield and waits.
    atomic_fetch_add(&handlers.open_shields, 1);
    shield.is_open = true;
    if (!are_handlers_harmless()) {
        shield_lower();
        shield_raise();
    }
}

// The signal mask is restored last, since a pending handler then runs, and may never return.
void shield_lower(void)
{
    bool unblocks = shield.blocking_depth == shield.depth;
    if (unblocks)
        shield.blocking_depth = 0;
    if (--shield.depth == 0) {
        if (shield.is_open)
            atomic_fetch_sub(&handlers.open_shields, 1);
        shield.is_open = false;
        pthread_setcancelstate(shield.cancel_state, NULL);
        pthread_setcanceltype(shield.cancel_type, NULL);
    }
    if (unblocks)
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &shield.mask, NULL, sizeof shield.mask);
}

bool shield_is_up(void)
{
    return shield.depth > 0;
}

// The wait has a bound, since the threads that it waits for do not exist in a child of a raw
// clone().
void shield_before_new_handler(void)
{
    atomic_fetch_add(&handlers.installs, INSTALL_BEGINS);
    for (int naps = 0; naps < MOST_NAPS && atomic_load(&handlers.open_shields); naps++)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

void shield_after_new_handler(void)
{
    atomic_fetch_sub(&handlers.installs, 1);
}

// It asks the kernel, and so also finds handlers that came by a route with no hook.
void shield_review_handlers(bool (*is_harmless)(const void *handler))
{
    uint64_t installs = atomic_load(&handlers.installs);
    bool is_well = (uint32_t)installs == 0;
    for (int number = 1; is_well && number <= LAST_SIGNAL; number++) {
        struct {
            sighandler_t handler;
            uint64_t flags, restorer, mask;
        } action;
        if (number != GLIBC_CANCEL && (held_back & BIT(number)))
            is_well = syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask) == 0 &&
                      (action.handler == SIG_DFL || action.handler == SIG_IGN ||
                       is_harmless((const void *)action.handler));
    }
    atomic_store(&handlers.harmless_at, is_well ? installs : NEVER);
}

void shield_after_fork(void)
{
    atomic_store(&handlers.harmless_at, NEVER);
    atomic_store(&handlers.open_shields, shield.is_open);
}
