// CSV and JSON Lines.
#include "output/export/export.h"
#include "output/text.h"

#include <inttypes.h>

static bool start_csv(struct export *export)
{
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        fprintf(export->file, "%s%s", column_names[i], i + 1 < COLUMN_COUNT ? "," : "\n");
    return true;
}

// A spreadsheet runs a cell that starts like a formula, even in quotes and after spaces.
static void append_csv_text(struct buffer *out, const struct value *value)
{
    size_t first = 0;
    while (first + 1 < value->length && value->text[first] == ' ')
        first++;
    append_word(out, strchr("=+-@", value->text[first]) ? "\"'" : "\"");
    for (const char *at = value->text, *end = at + value->length; at < end;) {
        const char *quote = memchr(at, '"', (size_t)(end - at));
        append_text(out, at, (size_t)((quote ?: end) - at), QUOTE_LINES);
        append_word(out, quote ? "\"\"" : "");
        at = quote ? quote + 1 : end;
    }
    append_word(out, "\"");
}

static void put_csv_row(struct export *export, const struct export_row *row)
{
    for (const struct value *value = row->values; value < row->values + COLUMN_COUNT; value++) {
        if (value->is_number)
            buffer_printf(&export->line, "%" PRId64, value->number);
        else if (value->text)
            append_csv_text(&export->line, value);
        append_word(&export->line, value + 1 < row->values + COLUMN_COUNT ? "," : "\n");
    }
    export_flush(export);
}

static void put_json_row(struct export *export, const struct export_row *row)
{
    struct buffer *out = &export->line;
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        const struct value *value = &row->values[i];
        append_word(out, i ? ",\"" : "{\"");
        append_word(out, column_names[i]);
        append_word(out, "\":");
        if (value->is_number)
            buffer_printf(out, "%" PRId64, value->number);
        else if (i == COLUMN_args)
            buffer_append(out, value->text, value->length);
        else if (value->text)
            append_text(out, value->text, value->length, QUOTE_JSON);
        else
            append_word(out, "null");
    }
    append_word(out, "}\n");
    export_flush(export);
}

const struct export_format csv_format = {"csv", ".csv", start_csv, .row = put_csv_row};
const struct export_format jsonl_format = {"jsonl", ".jsonl", .row = put_json_row};
