// The forms of `cutrace ranges`.
#pragma once

#include "analysis/time/windows.h"

#include <stdio.h>

// The longest on the device, as a table.
void windows_print_text(FILE *out, const struct windows *windows, size_t rows);
void windows_print_json(FILE *out, const struct windows *windows);
// Says that one of its figures is over the limit, and which lines it comes from.
void window_print_excess(FILE *out, const struct window *window, enum figure figure,
                         uint64_t limit);
