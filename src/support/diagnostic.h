// How code that prints nothing tells its user of a problem, and of its progress.
#pragma once

#include "base/buffer.h"

// Whoever uses the library sets these. Any may be NULL.
extern struct diagnostic_sink {
    void (*line)(const char *text); // Not escaped: it may quote a trace.
    void (*will_read)(uint64_t bytes);
    void (*has_read)(uint64_t more_bytes); // Forked readers call it too.
    struct buffer *kept;                   // Gets each line too, with its terminator.
} diagnostic_sink;

void diagnostic(const char *format, ...) PRINTF_LIKE(1);
