// Names an address from its module's file. dladdr knows only exported functions, and most
// callbacks are not. For the writer thread, since it opens the file.
#pragma once

#include "base/common.h"

// `offset` is from the module's base. False if the file has no function there.
bool symbols_find(const char *path, uint64_t offset, char *name, size_t capacity);
