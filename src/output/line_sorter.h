// Puts lines that come nearly in order into order, in bounded memory. A trace holds each thread's
// calls in runs, and people read by time. Start with all zeros.
#pragma once

#include "base/buffer.h"

struct line_sorter {
    struct buffer heap;
    size_t held_bytes;
    uint64_t lines_added;
};

// Copies the line.
void line_sorter_add(struct line_sorter *sorter, uint64_t time_ns, const struct buffer *line);
// The earliest line, for the caller to free. NULL if there is none, or if the sorter still has
// room and `drain` is false.
char *line_sorter_take(struct line_sorter *sorter, bool drain);
