// Prints text that came from a trace. It may hold any bytes, and must not steer a terminal or
// break a JSON document.
#pragma once

#include "base/buffer.h"
#include "base/units.h"

#include <stdio.h>

enum quoting {
    QUOTE_NONE,  // Control characters and bad UTF-8 become \xNN.
    QUOTE_LINES, // The same, but for line feeds.
    QUOTE_C,     // As the first, in double quotes.
    QUOTE_JSON,
};

void append_text(struct buffer *out, const char *text, size_t length, enum quoting quoting);
void print_plain(FILE *out, const char *text);
// Cut to `width` bytes, with an ellipsis.
void append_clipped(struct buffer *out, const char *text, size_t width);
void print_clipped(FILE *out, const char *text, size_t width);
void print_json(FILE *out, const char *text);
// 13020 is "13.2".
struct short_text format_cuda_version(uint64_t version);

static inline void append_word(struct buffer *out, const char *word)
{
    buffer_append(out, word, strlen(word));
}

static inline void append_json(struct buffer *out, const char *before, const char *text)
{
    append_word(out, before);
    append_text(out, text, strlen(text), QUOTE_JSON);
}
