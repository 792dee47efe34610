// The pool is mapped with no access, and each part gets access and storage just before its first
// use. So mlockall() makes only the used parts resident, and a full disk raises no SIGBUS: a part
// that the file has no room for becomes private memory. Any thread may call these, and they keep
// errno.
#pragma once

#include "base/os/cpu.h"

#include <stdatomic.h>

#define BACKING_UNIT (64 * KIB)
#define BACKING_MAX (256 * MIB)

struct backing {
    char *start; // NULL for a pool that needs no provision.
    size_t size;
    bool (*has_room)(void); // Asked before each unit that the file takes. NULL if there is no file.
};

// What belongs to this process's recording. A forked child finds zeros here, even after a raw
// clone(), which runs no pthread_atfork handler.
struct recording {
    _Alignas(LARGEST_PAGE) _Atomic uint64_t run_id; // Set last.
    // While recording is off: the time of the writer's last sweep, which launches take for theirs.
    _Atomic uint64_t coarse_ticks;
    _Atomic(void *) pool;
    struct backing backing;
    _Atomic(char *) arena_mirror;
    _Atomic bool *is_partly_private; // In the mapping's first unit.
};

extern HIDDEN struct recording recording;

void backing_start(struct backing backing);
// In a forked child, which does not inherit the pool.
void backing_forget(void);
// False if some of it had to become private.
bool backing_provide(void *address, size_t size);
