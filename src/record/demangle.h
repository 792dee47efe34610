// C++ names, without malloc. For the writer thread, because it needs a deep stack.
#pragma once

#include <stddef.h>

// Returns `room`, or `name` itself if that is not mangled or its meaning does not fit.
const char *demangle(const char *name, char *room, size_t capacity);
