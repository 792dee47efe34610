// Finds the line of a bytecode instruction in a code object's table, in CPython's three formats.
#pragma once

#include "base/common.h"

struct python_line {
    int line;          // Zero for an instruction that has none.
    size_t table_used; // The answer depends on this much of the table.
};

// `offset` is in bytes, and negative in a frame that has not started.
struct python_line python_find_line(int minor, const uint8_t *table, size_t size, int first_line,
                                    int64_t offset);
