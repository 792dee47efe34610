// A child inherits the loader's locks as they are, and would wait for ever on one that a thread had
// taken for cutrace. Any thread may call these, and they leave errno alone.
#pragma once

#include <stdbool.h>

// Around a walk through the modules, whose lock not even fork() frees in the child. A fork and a
// walk wait for each other, up to a limit.
void loader_begin_walk(void);
void loader_end_walk(void);
void loader_before_fork(void);
void loader_after_fork_in_parent(void);
void loader_after_fork_in_child(void);

// Keeps a loaded library for good. False if it is not loaded.
bool loader_pin(const char *path);
// For a child of a raw clone(), which waits for nothing and frees no lock.
bool loader_may_be_locked(void);
