#include "output/table.h"

#include "output/short_names.h"
#include "output/terminal.h"
#include "output/text.h"
#include "support/set.h"

#include <stdarg.h>

enum {
    GUTTER = 2,
    WANTED_NAME_WIDTH = 44,
    LEAST_NAME_WIDTH = 14,
    MARKDOWN_NAME_WIDTH = 100
};

struct short_text cell_printf(const char *format, ...)
{
    struct short_text cell;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    return cell;
}

struct short_text format_percent(uint64_t part, uint64_t whole)
{
    return cell_printf("%.1f%%", 100 * (double)part / (double)max_u64(max_u64(whole, part), 1));
}

void table_add(struct text_table *table, const struct table_row *row)
{
    *(struct table_row *)must_push(&table->rows, sizeof *row) = *row;
}

// A width of zero leaves a column out. Returns what is left for the names.
static size_t choose_widths(const struct text_table *table, size_t line, size_t widths[MAX_COLUMNS])
{
    size_t used = GUTTER, longest_name = strlen(table->name_title);
    for (size_t i = 0; i < MAX_COLUMNS && table->columns[i].title; i++) {
        bool is_needed = !table->columns[i].spareness;
        size_t width = strlen(table->columns[i].title);
        BUFFER_FOR_EACH(const struct table_row, row, &table->rows) {
            width = max_u64(width, strlen(row->cells[i].text));
            is_needed |= strcmp(row->cells[i].text, "0") != 0;
            longest_name = max_u64(longest_name, strlen(row->name) + strlen(row->detail ?: "") + 2);
        }
        used += widths[i] = is_needed ? GUTTER + width : 0;
    }
    for (int spareness = MAX_COLUMNS; spareness > 0; spareness--) {
        for (size_t i = 0; i < MAX_COLUMNS && table->columns[i].title; i++) {
            if (table->columns[i].spareness == spareness &&
                used + min_u64(longest_name, WANTED_NAME_WIDTH) > line) {
                used -= widths[i];
                widths[i] = 0;
            }
        }
    }
    return max_u64(line - min_u64(line, used), LEAST_NAME_WIDTH);
}

static uint64_t format_name(struct buffer *out, const struct table_row *row, size_t width,
                            bool is_ambiguous)
{
    struct buffer whole = {0};
    buffer_printf(&whole, "%s%s%s", row->name, row->detail && *row->detail ? ": " : "",
                  row->detail ?: "");
    out->size = 0;
    append_short_name(out, must_have(whole.data), width, is_ambiguous);
    buffer_append(out, "", 1);
    buffer_free(&whole);
    return hash_text(must_have(out->data), out->size);
}

void table_print(FILE *out, struct text_table *table)
{
    size_t widths[MAX_COLUMNS] = {0};
    size_t name_width = choose_widths(table, terminal_width(out), widths);
    struct buffer name = {0};
    struct map first_names = {0}, ambiguous = {0};
    BUFFER_FOR_EACH(const struct table_row, row, &table->rows) {
        uint64_t key = format_name(&name, row, name_width, false);
        const char *first = as_pointer(map_get(&first_names, key));
        if (!first)
            must_put(&first_names, key, (uintptr_t)row->name);
        else if (strcmp(first, row->name) != 0)
            must_put(&ambiguous, key, 1);
    }
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        fprintf(out, "%*s", (int)widths[i], widths[i] ? table->columns[i].title : "");
    fprintf(out, "  %s\n", table->name_title);
    BUFFER_FOR_EACH(const struct table_row, row, &table->rows) {
        for (size_t i = 0; i < MAX_COLUMNS; i++)
            fprintf(out, "%*s", (int)widths[i], widths[i] ? row->cells[i].text : "");
        if (map_get(&ambiguous, format_name(&name, row, name_width, false)))
            format_name(&name, row, name_width, true);
        fprintf(out, "  %s\n", (const char *)name.data);
    }
    buffer_free(&name);
    buffer_free(&table->rows);
    map_free(&first_names);
    map_free(&ambiguous);
}

void table_print_markdown(FILE *out, struct text_table *table)
{
    size_t widths[MAX_COLUMNS] = {0};
    choose_widths(table, SIZE_MAX, widths);
    struct buffer name = {0}, rule = {0};
    fprintf(out, "| %s |", table->name_title);
    buffer_printf(&rule, "| --- |");
    for (size_t i = 0; i < MAX_COLUMNS; i++) {
        if (!widths[i])
            continue;
        fprintf(out, " %s |", table->columns[i].title);
        buffer_printf(&rule, " ---: |");
    }
    fprintf(out, "\n%s\n", (char *)must_have(rule.data));
    BUFFER_FOR_EACH(const struct table_row, row, &table->rows) {
        name.size = 0;
        append_markdown_name(&name, row->name, MARKDOWN_NAME_WIDTH, false);
        fprintf(out, "| %.*s |", (int)name.size, (char *)must_have(name.data));
        for (size_t i = 0; i < MAX_COLUMNS; i++)
            if (widths[i])
                fprintf(out, " %s |", row->cells[i].text);
        fputc('\n', out);
    }
    buffer_free(&name);
    buffer_free(&rule);
    buffer_free(&table->rows);
}
