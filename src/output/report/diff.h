// The forms of `cutrace diff`.
#pragma once

#include "analysis/summary/comparison.h"

#include <stdio.h>

#define DEFAULT_THRESHOLD 0.05

void diff_print_text(FILE *out, const struct comparison *comparison, size_t rows, bool as_markdown);
void diff_print_json(FILE *out, const struct comparison *comparison);
