// The parts of the library's constructor, which start.c calls in order.
#pragma once

// Lets programs that are built with a sanitizer run as they do without cutrace.
void sanitizers_keep_out(void);

// These find the real functions ahead of time, because a signal handler or a forked child cannot
// safely ask the loader.
void signal_hooks_start(void);
void exit_hooks_start(void);
