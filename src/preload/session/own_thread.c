#include "preload/session/own_thread.h"

#include "base/os/files.h"
#include "base/os/pages.h"
#include "base/os/shield.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

// Demangling is recursive, and glibc takes the program's thread-local data out of this too.
#define STACK_SIZE (8 * MIB)
#define GUARD_SIZE (64 * KIB)
#define STARTER_STACK_SIZE (256 * KIB)
enum {
    UNSHARE_BEFORE_CLOSING = 2,
    MOST_DESCRIPTORS = 1 << 20
};

// Sanitizers take any clone() for a fork.
int bare_clone(int (*)(void *), void *stack, int flags, void *argument, ...) __asm__("__clone");

enum table {
    TABLE_SETTLED,
    TABLE_TO_LEAVE,
    TABLE_REFUSED
};

static void *enter(void *argument)
{
    struct own_thread *thread = argument;
    shield_raise();
    if (atomic_load(&thread->table) == TABLE_TO_LEAVE) {
        bool has_left = syscall(SYS_close_range, 0U, ~0U, UNSHARE_BEFORE_CLOSING) == 0;
        atomic_store(&thread->table, has_left ? TABLE_SETTLED : TABLE_REFUSED);
        futex_wake(&thread->table);
        if (!has_left)
            return NULL;
    }
    thread->run();
    return NULL;
}

// A stack of glibc's making would count as the program's memory.
static bool ensure_stack(struct own_thread *thread)
{
    if (thread->stack)
        return true;
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &thread->stack_size);
    pthread_attr_destroy(&defaults);
    thread->stack_size = max_u64(thread->stack_size, STACK_SIZE);
    char *guard = pages_map(GUARD_SIZE + thread->stack_size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1);
    if (guard) {
        mprotect(guard, GUARD_SIZE, PROT_NONE);
        thread->stack = guard + GUARD_SIZE;
    }
    return guard != NULL;
}

static int create(struct own_thread *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setstack(&attributes, thread->stack, thread->stack_size)
                    ?: pthread_create(&thread->id, &attributes, enter, thread);
    pthread_attr_destroy(&attributes);
    return error;
}

static void close_if_not_folder(int folder, const char *name, void *unused)
{
    (void)unused;
    char *end;
    long fd = strtol(name, &end, 10);
    if (!*end && fd != folder)
        close((int)fd);
}

static void close_everything(void)
{
    // The table may be full.
    close(STDIN_FILENO);
    if (folder_visit("/proc/thread-self/fd", close_if_not_folder, NULL))
        return;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    for (uint64_t fd = 0; fd < min_u64(limit.rlim_max, MOST_DESCRIPTORS); fd++)
        close((int)fd);
}

struct starter {
    struct own_thread *thread;
    int error;
    _Atomic pid_t tid; // The kernel clears it when the starter has ended.
};

static int run_starter(void *argument)
{
    struct starter *starter = argument;
    close_everything();
    starter->error = create(starter->thread);
    return 0;
}

// pthread_create() always shares its caller's table, and sandboxes that refuse close_range() refuse
// unshare() too. So a bare thread with a copy of the table empties that, and creates the real one.
// It borrows this thread's thread-local data meanwhile, and the far end of the new thread's stack.
static int create_through_starter(struct own_thread *thread)
{
    struct starter starter = {thread, .tid = -1};
    const int flags =
        CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_CHILD_CLEARTID;
    if (bare_clone(run_starter, thread->stack + STARTER_STACK_SIZE, flags, &starter, NULL, NULL,
                   &starter.tid) < 0)
        return errno;
    while (atomic_load(&starter.tid))
        syscall(SYS_futex, &starter.tid, FUTEX_WAIT, -1, NULL);
    return starter.error;
}

static int create_apart(struct own_thread *thread)
{
    atomic_store(&thread->table, TABLE_TO_LEAVE);
    int error = create(thread);
    while (!error && atomic_load(&thread->table) == TABLE_TO_LEAVE)
        futex_wait(&thread->table, TABLE_TO_LEAVE, NS_PER_SECOND / 2);
    if (error || atomic_exchange(&thread->table, TABLE_SETTLED) == TABLE_SETTLED)
        return error;
    pthread_join(thread->id, NULL);
    return create_through_starter(thread);
}

static int start(struct own_thread *thread, void (*run)(void), int (*how)(struct own_thread *))
{
    sigset_t all, mask;
    sigfillset(&all);
    shield_raise();
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    thread->run = run;
    int error = ensure_stack(thread) ? how(thread) : ENOMEM;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    shield_lower();
    return error;
}

int own_thread_start(struct own_thread *thread, void (*run)(void))
{
    return start(thread, run, create);
}

int own_thread_start_apart(struct own_thread *thread, void (*run)(void))
{
    return start(thread, run, create_apart);
}

void own_thread_free(struct own_thread *thread)
{
    if (thread->stack)
        pages_unmap(thread->stack - GUARD_SIZE, GUARD_SIZE + thread->stack_size);
    thread->stack = NULL;
}

void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t ns)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, &(struct timespec){.tv_nsec = (long)ns});
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// Not nanosleep(), where the thread could be cancelled.
void nap_briefly(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NS_PER_MS / 4}, NULL);
}
