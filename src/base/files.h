// File helpers that need no malloc. Any thread may call them.
#pragma once

#include "base/common.h"

// Reads the start of a file and terminates it. Returns the length, which is 0 on failure.
size_t file_read_text(const char *path, char *text, size_t capacity);
// Creates the folders above `path`. Returns 0 or an errno value.
int file_make_parents(const char *path);
bool text_ends_with(const char *text, const char *ending);
// strerror() translates, which can load files and allocate.
const char *errno_text(int error);
