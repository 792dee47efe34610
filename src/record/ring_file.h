// Puts the pool in a file of shared memory, which outlives the process. The mapping holds a lock on
// the file, so anyone can tell whether its process is alive, from another container too.
#pragma once

#include "rings/pool.h"

// For the writer thread, since it opens a file. NULL if it cannot, with the cause in `problem`.
struct pool *ring_file_create(const char *folder, uint64_t run_id, const char **problem);
// These need no descriptor and take no lock.
void ring_file_remove(void);
bool ring_file_exists(void);
// In a forked child, which does not inherit the mapping.
void ring_file_forget(void);
