// A signal handler may exit, jump away or call CUDA, and a thread may be cancelled at any moment.
// Either would leave a lock held for ever. So signals and cancellation wait while a thread's shield
// is up, which must never be across a call that waits for the device. These nest, and keep errno.
#pragma once

#include <pthread.h>
#include <stdbool.h>

void shield_raise(void);
// Blocking signals takes two system calls. This leaves them out while no handler can do harm.
void shield_raise_briefly(void);
void shield_lower(void);
bool shield_is_up(void);

// Around a call that installs a handler. It is taken to be harmful until the next review.
void shield_before_new_handler(void);
void shield_after_new_handler(void);
// Looks at the handler of each signal that a shield would block. One thread at a time may call.
void shield_review_handlers(bool (*is_harmless)(const void *handler));
void shield_after_fork(void);

// Every lock of cutrace's is held behind the shield.
static inline void lock_take(pthread_mutex_t *lock)
{
    shield_raise_briefly();
    pthread_mutex_lock(lock);
}

static inline void lock_release(pthread_mutex_t *lock)
{
    pthread_mutex_unlock(lock);
    shield_lower();
}

static inline void run_once(pthread_once_t *once, void (*function)(void))
{
    shield_raise();
    pthread_once(once, function);
    shield_lower();
}
