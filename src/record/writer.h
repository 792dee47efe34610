// The writer thread, which moves records to the file. These are called by the program's threads:
// create, start and stop under the session's lock, and the rest at any time, with no lock.
#pragma once

#include "rings/pool.h"

// Starts the thread, which makes the pool with this header, and the file. NULL on failure, with an
// errno value in `error`.
struct pool *writer_create(const struct ring_header *header, int *error);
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
bool writer_complete(void);

// The writer cannot reach the program's stderr. This returns each complaint once, and then NULL.
const char *writer_take_trouble(void);

struct writer_summary {
    const char *path;
    bool has_file;
    uint64_t calls, folded, dropped, unrecorded;
};

struct writer_summary writer_summary(void);
