// CSV and JSON Lines.
#include "output/export/export.h"
#include "output/json.h"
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
    struct json *json = &(struct json){.buffer = &export->line, .is_compact = true};
    json_object(json, NULL);
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        const struct value *value = &row->values[i];
        if (value->is_number) {
            json_signed(json, column_names[i], value->number);
        } else if (i == COLUMN_args) {
            json_object(json, column_names[i]);
            json_members(json, value->text, value->length);
            json_end(json);
        } else {
            json_sized_text(json, column_names[i], value->text, value->length);
        }
    }
    json_end(json);
    append_word(&export->line, "\n");
    export_flush(export);
}

const struct export_format csv_format = {"csv", ".csv", start_csv, .row = put_csv_row};
const struct export_format jsonl_format = {"jsonl", ".jsonl", .row = put_json_row};
