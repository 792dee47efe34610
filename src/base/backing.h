// Touching a page of a file's mapping raises SIGBUS if its disk is full. So each part of the shared
// mapping is provided for before its first use, in a way that can fail safely. A part that the file
// has no room for becomes private memory. Any thread may call these, and they keep errno.
#pragma once

#include "base/cpu.h"

#include <stdatomic.h>

#define BACKING_UNIT (64 * KIB)
#define BACKING_MAX (256 * MIB)

// What belongs to this process's recording. A forked child finds zeros here, even one that was
// forked behind glibc's back.
struct recording {
    _Alignas(LARGEST_PAGE) _Atomic uint64_t run_id; // Set last.
    _Atomic(void *) pool;
    char *shared_start; // NULL if the pool is private.
    _Atomic(char *) arena_mirror;
    _Atomic bool *is_partly_private; // In the mapping's first unit.
};

extern HIDDEN struct recording recording;

void backing_start(void *mapping);
void backing_forget(void);
// False if some of it had to become private.
bool backing_provide(void *address, size_t size);
