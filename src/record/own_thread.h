// What cutrace's own threads share: a quiet start, and waiting without a lock.
#pragma once

#include "base/common.h"

#include <pthread.h>
#include <stdatomic.h>

// Every signal is blocked in the thread, so none that the program waits for can land on it.
// Returns 0 or an errno value.
int own_thread_start(pthread_t *thread, void *(*run)(void *));

// Returns at once unless `word` still holds `seen`. `ns` must be under a second.
void futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t ns);
void futex_wake(_Atomic uint32_t *word);
