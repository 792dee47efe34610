#include "output/text.h"

#include <inttypes.h>

size_t printable_multibyte_length(const uint8_t *text, size_t available)
{
    size_t length = text[0] >= 0xf0 ? 4 : (text[0] >= 0xe0 ? 3 : 2);
    if (text[0] < 0xc2 || text[0] > 0xf4 || length > available)
        return 0;
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

void append_text(struct buffer *out, const char *text, size_t length, enum quoting quoting)
{
    const uint8_t *bytes = (const uint8_t *)text;
    bool is_quoted = quoting == QUOTE_C;
    buffer_append(out, "\"", is_quoted);
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        size_t step = printable_length(bytes + at, length - at)
                          ?: quoting == QUOTE_LINES && bytes[at] == '\n';
        if (step && !(is_quoted && (bytes[at] == '"' || bytes[at] == '\\'))) {
            at += step;
            continue;
        }
        buffer_append(out, text + copied, at - copied);
        if (step)
            buffer_printf(out, "\\%c", bytes[at]);
        else
            buffer_printf(out, "\\x%02x", bytes[at]);
        copied = ++at;
    }
    buffer_append(out, text + copied, length - copied);
    buffer_append(out, "\"", is_quoted);
}

void print_plain(FILE *out, const char *text)
{
    struct buffer escaped = {0};
    append_text(&escaped, text, strlen(text), QUOTE_NONE);
    if (escaped.size)
        fwrite(escaped.data, 1, escaped.size, out);
    buffer_free(&escaped);
}

void append_clipped(struct buffer *out, const char *text, size_t width)
{
    bool fits = strlen(text) <= width;
    size_t length = fits ? strlen(text) : width - strlen("...");
    while (!fits && length > 0 && ((uint8_t)text[length] & 0xc0) == 0x80)
        length--;
    append_text(out, text, length, QUOTE_NONE);
    append_word(out, fits ? "" : "...");
}

void print_clipped(FILE *out, const char *text, size_t width)
{
    struct buffer clipped = {0};
    append_clipped(&clipped, text, width);
    if (clipped.size)
        fwrite(clipped.data, 1, clipped.size, out);
    buffer_free(&clipped);
}
