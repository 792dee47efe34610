// Writes JSON as it goes, and owns all its punctuation and escaping. Start with all zeros, and set
// `file` or `buffer`. A key is NULL inside an array, and for the outermost value.
#pragma once

#include "base/buffer.h"

#include <stdio.h>

enum {
    JSON_MAX_DEPTH = 16
};

struct json {
    FILE *file;            // It gets each row as that ends, and a line feed after the whole.
    struct buffer *buffer; // The caller checks its `failed`.
    bool is_compact;       // No space after a comma or a colon.

    struct buffer unwritten;
    unsigned depth;
    struct json_level {
        char closer;
        bool has_rows, has_values;
    } levels[JSON_MAX_DEPTH];
};

void json_object(struct json *json, const char *key);
void json_array(struct json *json, const char *key);
// An array with each element on a line of its own.
void json_rows(struct json *json, const char *key);
// Closes the innermost of those three.
void json_end(struct json *json);
// Gives up a document in a file. Nothing is written before its first row.
void json_abandon(struct json *json);

void json_null(struct json *json, const char *key);
void json_flag(struct json *json, const char *key, bool value);
// NULL is null. A byte that is not valid UTF-8 becomes U+FFFD.
void json_text(struct json *json, const char *key, const char *text);
void json_sized_text(struct json *json, const char *key, const char *text, size_t length);
// The empty text is null too.
void json_text_if_any(struct json *json, const char *key, const char *text);
// As text in hexadecimal, because many readers lose integers above 2^53.
void json_address(struct json *json, const char *key, uint64_t address);

void json_number(struct json *json, const char *key, uint64_t value);
void json_number_if(struct json *json, const char *key, uint64_t value, bool is_known);
void json_signed(struct json *json, const char *key, int64_t value);
// 1500 is 1.500, exactly, which a double cannot promise.
void json_thousandths(struct json *json, const char *key, uint64_t value);
// In both, a value that is not finite is null.
void json_fixed(struct json *json, const char *key, double value, int decimals);
void json_real(struct json *json, const char *key, double value, int significant_digits);

// A value that is JSON already. NULL is null.
void json_raw(struct json *json, const char *key, const char *text);
// Copies the members of an object that was written to a buffer into the open one.
void json_members(struct json *json, const void *object, size_t length);
// Returns `file`, to which the caller must write one value.
FILE *json_delegate(struct json *json, const char *key);
