// C++ names, without malloc. It needs a deep stack, so not on one of the program's threads.
#pragma once

#include <stddef.h>

// Returns `room`, or `name` itself if that is not mangled or its meaning does not fit.
const char *demangle(const char *name, char *room, size_t capacity);
