// Columns of figures, and then a name. Start with all zeros, and set `columns` and `name_title`.
#pragma once

#include "base/buffer.h"
#include "base/units.h"

#include <stdio.h>

enum {
    MAX_COLUMNS = 8
};

struct column {
    const char *title; // NULL ends the list.
    // On a narrow terminal the highest goes first, and zero never does. One above zero is also left
    // out if all its cells are "0".
    int spareness;
};

struct table_row {
    struct short_text cells[MAX_COLUMNS];
    const char *name, *detail; // They must outlive the table. `detail` may be NULL.
};

struct text_table {
    const struct column *columns;
    const char *name_title;
    struct buffer rows;
};

void table_add(struct text_table *table, const struct table_row *row);
// Different names are never shown alike. It frees the rows.
void table_print(FILE *out, struct text_table *table);
void table_print_markdown(FILE *out, struct text_table *table);
struct short_text cell_printf(const char *format, ...) PRINTF_LIKE(1);
struct short_text format_percent(uint64_t part, uint64_t whole);
