#include "output/json.h"

#include "output/text.h"
#include "support/heap.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static struct buffer *sink(struct json *json)
{
    return json->buffer ?: &json->unwritten;
}

static void flush(struct json *json)
{
    if (json->unwritten.failed)
        out_of_memory();
    if (json->unwritten.size)
        fwrite(json->unwritten.data, 1, json->unwritten.size, json->file);
    json->unwritten.size = 0;
}

static void append_escaped(struct buffer *out, const char *text, size_t length)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        bool is_special = bytes[at] == '"' || bytes[at] == '\\';
        size_t step = is_special ? 0 : printable_length(bytes + at, length - at);
        if (step) {
            at += step;
            continue;
        }
        buffer_append(out, text + copied, at - copied);
        if (is_special)
            buffer_printf(out, "\\%c", bytes[at]);
        else
            buffer_printf(out, "\\u%04x", bytes[at] < 0x80 ? bytes[at] : 0xfffd);
        copied = ++at;
    }
    buffer_append(out, text + copied, length - copied);
}

static inline void append_mark(struct buffer *out, char mark)
{
    uint8_t *end = buffer_reserve(out, 1);
    if (end) {
        *end = (uint8_t)mark;
        out->size++;
    }
}

// Nearly every key and text is plain ASCII, which is checked as it is copied.
static void append_quoted(struct buffer *out, const char *text, size_t length)
{
    static const bool is_plain[256] = {
        [' ' ... '!'] = true, ['#' ... '['] = true, [']' ... '~'] = true};
    uint8_t *end = buffer_reserve(out, 1 + length);
    if (!end)
        return;
    *end++ = '"';
    size_t plain = 0;
    for (; plain < length && is_plain[(uint8_t)text[plain]]; plain++)
        end[plain] = (uint8_t)text[plain];
    out->size += 1 + plain;
    if (plain < length)
        append_escaped(out, text + plain, length - plain);
    append_mark(out, '"');
}

static void append_digits(struct buffer *out, uint64_t value, size_t least)
{
    char digits[sizeof "18446744073709551615"];
    size_t at = sizeof digits;
    for (; value || sizeof digits - at < least; value /= 10)
        digits[--at] = (char)('0' + value % 10);
    buffer_append(out, digits + at, sizeof digits - at);
}

static struct buffer *start_value(struct json *json, const char *key)
{
    struct buffer *out = sink(json);
    struct json_level *level = &json->levels[json->depth];
    if (json->depth && level->has_values)
        append_mark(out, ',');
    if (level->has_rows)
        append_mark(out, '\n');
    else if (json->depth && level->has_values && !json->is_compact)
        append_mark(out, ' ');
    level->has_values = true;
    if (key) {
        append_quoted(out, key, strlen(key));
        append_mark(out, ':');
        if (!json->is_compact)
            append_mark(out, ' ');
    }
    return out;
}

static void end_value(struct json *json)
{
    if (json->file && !json->depth) {
        append_mark(&json->unwritten, '\n');
        flush(json);
        buffer_free(&json->unwritten);
    } else if (json->file && json->levels[json->depth].has_rows) {
        flush(json);
    }
}

static void open_level(struct json *json, const char *key, const char *brackets, bool has_rows)
{
    append_mark(start_value(json, key), brackets[0]);
    // The code sets the depth, and never a trace.
    if (++json->depth == JSON_MAX_DEPTH)
        abort();
    json->levels[json->depth] = (struct json_level){brackets[1], .has_rows = has_rows};
}

void json_object(struct json *json, const char *key)
{
    open_level(json, key, "{}", false);
}

void json_array(struct json *json, const char *key)
{
    open_level(json, key, "[]", false);
}

void json_rows(struct json *json, const char *key)
{
    open_level(json, key, "[]", true);
}

void json_end(struct json *json)
{
    const struct json_level *level = &json->levels[json->depth--];
    if (level->has_rows && level->has_values)
        append_mark(sink(json), '\n');
    append_mark(sink(json), level->closer);
    end_value(json);
}

void json_abandon(struct json *json)
{
    buffer_free(&json->unwritten);
}

void json_null(struct json *json, const char *key)
{
    json_raw(json, key, NULL);
}

void json_flag(struct json *json, const char *key, bool value)
{
    json_raw(json, key, value ? "true" : "false");
}

void json_text(struct json *json, const char *key, const char *text)
{
    json_sized_text(json, key, text, text ? strlen(text) : 0);
}

void json_sized_text(struct json *json, const char *key, const char *text, size_t length)
{
    if (text) {
        append_quoted(start_value(json, key), text, length);
        end_value(json);
    } else {
        json_null(json, key);
    }
}

void json_text_if_any(struct json *json, const char *key, const char *text)
{
    json_text(json, key, text && *text ? text : NULL);
}

void json_address(struct json *json, const char *key, uint64_t address)
{
    buffer_printf(start_value(json, key), "\"0x%" PRIx64 "\"", address);
    end_value(json);
}

void json_number(struct json *json, const char *key, uint64_t value)
{
    append_digits(start_value(json, key), value, 1);
    end_value(json);
}

void json_number_if(struct json *json, const char *key, uint64_t value, bool is_known)
{
    if (is_known)
        json_number(json, key, value);
    else
        json_null(json, key);
}

void json_signed(struct json *json, const char *key, int64_t value)
{
    struct buffer *out = start_value(json, key);
    if (value < 0)
        append_mark(out, '-');
    append_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value, 1);
    end_value(json);
}

void json_thousandths(struct json *json, const char *key, uint64_t value)
{
    struct buffer *out = start_value(json, key);
    append_digits(out, value / 1000, 1);
    append_mark(out, '.');
    append_digits(out, value % 1000, 3);
    end_value(json);
}

static void put_double(struct json *json, const char *key, double value, bool is_fixed, int digits)
{
    if (isfinite(value)) {
        buffer_printf(start_value(json, key), is_fixed ? "%.*f" : "%.*g", digits, value);
        end_value(json);
    } else {
        json_null(json, key);
    }
}

void json_fixed(struct json *json, const char *key, double value, int decimals)
{
    put_double(json, key, value, true, decimals);
}

void json_real(struct json *json, const char *key, double value, int significant_digits)
{
    put_double(json, key, value, false, significant_digits);
}

void json_raw(struct json *json, const char *key, const char *text)
{
    append_word(start_value(json, key), text ?: "null");
    end_value(json);
}

void json_members(struct json *json, const void *object, size_t length)
{
    if (length > strlen("{}"))
        buffer_append(start_value(json, NULL), (const char *)object + 1, length - strlen("{}"));
}

FILE *json_delegate(struct json *json, const char *key)
{
    start_value(json, key);
    flush(json);
    return json->file;
}
