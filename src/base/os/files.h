// File helpers that need no malloc. Any thread may call them.
#pragma once

#include "base/common.h"

#include <sys/stat.h>

// Reads the start of a file and terminates it. Returns the length, which is 0 on failure.
size_t file_read_text(const char *path, char *text, size_t capacity);
// Creates the folders above `path`. Returns 0 or an errno value.
int file_make_parents(const char *path);
// False if the folder cannot be opened. `visit` gets its descriptor, and each entry's name.
bool folder_visit(const char *path, void (*visit)(int folder, const char *name, void *context),
                  void *context);
bool text_ends_with(const char *text, const char *ending);
// strerror() translates, which can load files and allocate.
const char *errno_text(int error);

static inline uint64_t file_modified_ns(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

// Zero if there is no such file.
static inline uint64_t file_size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}
