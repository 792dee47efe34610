// Prints text that came from a trace. It may hold any bytes, and must not steer a terminal.
#pragma once

#include "base/buffer.h"
#include "base/units.h"

#include <stdio.h>

enum quoting {
    QUOTE_NONE,  // Control characters and bad UTF-8 become \xNN.
    QUOTE_LINES, // The same, but for line feeds.
    QUOTE_C,     // As the first, in double quotes.
};

void append_text(struct buffer *out, const char *text, size_t length, enum quoting quoting);
void print_plain(FILE *out, const char *text);
// Cut to `width` bytes, with an ellipsis.
void append_clipped(struct buffer *out, const char *text, size_t width);
void print_clipped(FILE *out, const char *text, size_t width);

size_t printable_multibyte_length(const uint8_t *text, size_t available);

// The length of the printable UTF-8 character at `text`, or 0.
static inline size_t printable_length(const uint8_t *text, size_t available)
{
    return text[0] < 0x80 ? text[0] >= ' ' && text[0] != 0x7f
                          : printable_multibyte_length(text, available);
}

static inline void append_word(struct buffer *out, const char *word)
{
    buffer_append(out, word, strlen(word));
}
