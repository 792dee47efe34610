// Puts the pool in a file of shared memory, which outlives the process. The mapping holds a lock on
// the file, so anyone can tell whether its process is alive, from another container too.
#pragma once

#include "pool/pool.h"

// These two are for the writer thread, since they open files.
// If there can be no file, this says why, and gives a pool without one. NULL if memory ran out.
struct pool *ring_file_create(const struct settings *settings, uint64_t run_id);
// For a process that is ending, and cannot store its last calls.
void ring_file_leave_behind(void);

// These need no descriptor and take no lock.
void ring_file_remove(void);
bool ring_file_exists(void);
// In a forked child, which does not inherit the mapping.
void ring_file_forget(void);
