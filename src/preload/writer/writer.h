// The writer thread, which moves records to the file. These are called by the program's threads:
// create, start and stop under the session's lock, and the rest at any time, with no lock.
#pragma once

#include "pool/pool.h"

// Starts the thread, which makes the pool with this header, and the file. NULL on failure, with an
// errno value in `error`.
struct pool *writer_create(const struct ring_header *header, uint64_t launch_ns, int *error);
// Does nothing if the thread is running.
bool writer_start(void);
// Has the thread complete the trace and end.
void writer_stop(void);
// In a forked child, where the thread does not exist.
void writer_forget(void);

void writer_wake(void);
// Whether waiting for a free block can succeed.
bool writer_is_draining(void);
// Waits until everything so far is stored. False if that failed, or took too long.
// A process that is about to go seals the file, since its end would tear a later write. For a
// second, only another call that seals is then served.
bool writer_complete(bool should_seal);
bool writer_is_sealed(void);
void writer_unseal(void);

struct writer_summary {
    const char *path;
    bool can_get_file; // It has one, or only the disk's lack of room or speed is in the way.
    uint64_t calls, folded, dropped, unrecorded, in_lost_files;
};

struct writer_summary writer_summary(void);
