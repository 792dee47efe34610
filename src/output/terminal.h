// Fits text to whoever reads it.
#pragma once

#include "base/buffer.h"

#include <stdio.h>

// That of the terminal, or else COLUMNS, or else a wide page's.
size_t terminal_width(FILE *out);
// Bold on a terminal, unless NO_COLOR is set. It ends the line.
void print_heading(FILE *out, const char *text);
// Escapes the text, and wraps it. The first line starts with `lead`, and the others line up with
// it.
void print_wrapped(FILE *out, const char *lead, const char *format, ...) PRINTF_LIKE(3);
// A stream that wraps long lines, or `out` itself if that is no terminal.
FILE *terminal_fit(FILE *out);
void terminal_unfit(FILE *fitted, FILE *out);

// Shows on stderr, if that is a terminal and the work is long, how much of the traces has been
// read. Forked children add to it.
void progress_start(uint64_t total_bytes);
void progress_add(uint64_t bytes);
// Call it before anything else is printed.
void progress_hide(void);
