// The library's lines on the traced program's stderr. Any thread that shares the program's
// descriptors may call these, in a signal handler too. They keep errno and raise no signal.
#pragma once

#include "base/common.h"

enum {
    MESSAGE_MAX = 1024
};

// Notes which file stderr is. A program may later close it and reuse the number for its data,
// so nothing is ever printed to any other file.
void message_remember_stderr(void);
void message_print(const char *format, ...) PRINTF_LIKE(1);
