// The writer thread, which moves records to the file. These are called by the program's threads:
// create, start and stop under the session's lock, and the rest at any time, with no lock.
#pragma once

#include "base/settings.h"
#include "record/pool.h"

// Starts the thread, and waits for it to create the file. Returns 0 or an errno value.
int writer_create(struct pool *pool, const struct settings *settings, const char *path);
// Does nothing if the thread is running.
bool writer_start(void);
// Completes the trace and joins the thread.
void writer_stop(void);
// In a forked child, where the thread does not exist.
void writer_forget(void);

void writer_wake(void);
// Whether waiting for a free block can succeed.
bool writer_is_draining(void);
// Waits until everything so far is stored, unless the writer fails or hangs.
void writer_complete(void);

// The writer cannot reach the program's stderr. This returns its complaint, once, or NULL.
const char *writer_take_trouble(void);

struct writer_summary {
    const char *path;
    bool is_stored;
    uint64_t calls;
    uint64_t folded;
    uint64_t dropped;
};

struct writer_summary writer_summary(void);
