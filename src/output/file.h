// A file that a verb writes. It never replaces one, and a failure leaves none behind.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// NULL, with an error, if it cannot be made. "-" is standard output.
FILE *output_create(const char *path);
// Closes it, and says what became of it. False unless it is whole and `is_wanted`.
bool output_finish(FILE *file, const char *path, bool is_wanted);
// NAME.pftrace becomes NAME and the ending. Free it.
char *output_name_beside(const char *input, const char *ending);
