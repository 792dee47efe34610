// What cutrace's own threads share: a quiet start, and waiting without a lock.
#pragma once

#include "base/common.h"

#include <pthread.h>
#include <stdatomic.h>

// All zeros is one that never ran. It may be started again once it has been joined.
struct own_thread {
    pthread_t id;
    char *stack;
    size_t stack_size;
    void (*run)(void);
    _Atomic uint32_t table;
};

// Every signal is blocked in the thread, so none that the program waits for can land on it.
// Both return 0 or an errno value.
int own_thread_start(struct own_thread *thread, void (*run)(void));
// This one has an empty descriptor table of its own. Only such a thread may open files: any number
// in the program's table can be closed or replaced between two system calls.
int own_thread_start_apart(struct own_thread *thread, void (*run)(void));

// Once it has been joined, or never started.
void own_thread_free(struct own_thread *thread);

// Returns at once unless `word` still holds `seen`. `ns` must be under a second.
void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t ns);
void futex_wake(_Atomic uint32_t *word);
void nap_briefly(void);
