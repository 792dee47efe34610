// What a whole process did while each instance of some ranges was open: its device time, its waits,
// and the memory that it asked for. An instance that starts inside another is part of that one.
// Start with all zeros, and set the first two members.
#pragma once

#include "analysis/memory/replay.h"

struct window_line {
    const struct stack *stack;
    uint64_t amount;
};

// With the lines that it comes from, largest first.
struct window_figure {
    uint64_t total;
    struct buffer lines;
};

// Both figures of memory are of what was allocated inside the window, on devices. They leave out
// what pools take from the driver, and what libraries keep for themselves.
enum figure {
    FIGURE_LEAKED,
    FIGURE_PEAK,
    FIGURE_WAITS,
    FIGURE_COUNT
};

struct window {
    const char *name;
    uint64_t pid, process;
    uint64_t start_ns, end_ns; // On the process's own clock.
    uint64_t launches, untimed, device_ns;
    struct window_figure figures[FIGURE_COUNT];
    bool is_sampled; // Some of its memory has no line.
    bool is_partial; // The trace lacks some of its calls or its allocations, or their order.
};

struct windows {
    const char *pattern; // For fnmatch.
    bool takes_last;     // Only the last of each process.
    struct buffer each;
    struct analysis analysis; // It owns the stacks and the names.
};

// It reads the traces twice. Returns the exit status.
int windows_read(struct windows *windows, char **paths, int count);
void windows_free(struct windows *windows);
