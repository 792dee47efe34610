#include "record/own_thread.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

// Demangling is recursive, and glibc takes the program's thread-local data out of this too.
#define STACK_SIZE (8 * MIB)

int own_thread_start(pthread_t *thread, void *(*run)(void *))
{
    pthread_attr_t attributes;
    size_t default_stack_size = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &default_stack_size);
    pthread_attr_setstacksize(&attributes, max_u64(default_stack_size, STACK_SIZE));
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int error = pthread_create(thread, &attributes, run, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t ns)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, &(struct timespec){.tv_nsec = (long)ns});
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}
