#include "output/short_names.h"

#include "output/text.h"
#include "support/set.h"

#include <ctype.h>
#include <stdlib.h>

#define ANONYMOUS "(anonymous namespace)::"
#define HASH_WIDTH (sizeof " #123456" - 1)

static size_t length_without_parameters(const char *name)
{
    size_t length = strlen(name);
    if (!length || name[length - 1] != ')')
        return length;
    for (size_t at = length, depth = 0; at-- > 1;) {
        depth += name[at] == ')';
        if (name[at] == '(' && --depth == 0)
            return at;
    }
    return length;
}

// What tells PyTorch's kernels apart is a functor deep inside, so the qualifiers go first.
static char *without_qualifiers(const char *name)
{
    name += strncmp(name, "void ", strlen("void ")) == 0 ? strlen("void ") : 0;
    const char *end = name + length_without_parameters(name);
    char *text = must_have(malloc((size_t)(end - name) + 1)), *out = text, *word = text;
    while (name < end) {
        if (strncmp(name, ANONYMOUS, strlen(ANONYMOUS)) == 0) {
            name += strlen(ANONYMOUS);
        } else if (name[0] == ':' && name[1] == ':' && word < out) {
            out = word;
            name += 2;
        } else {
            char next = *out++ = *name++;
            word = isalnum((unsigned char)next) || next == '_' ? word : out;
        }
    }
    *out = '\0';
    return text;
}

void append_short_name(struct buffer *out, const char *name, size_t width, bool is_ambiguous)
{
    width -= is_ambiguous ? HASH_WIDTH : 0;
    char *shorter = strlen(name) > width ? without_qualifiers(name) : NULL;
    // Escapes take room too.
    struct buffer plain = {0};
    append_text(&plain, shorter ?: name, strlen(shorter ?: name), QUOTE_NONE);
    buffer_append(&plain, "", 1);
    append_clipped(out, must_have(plain.data), width);
    if (is_ambiguous)
        buffer_printf(out, " #%06x", (unsigned)(hash_text(name, strlen(name)) >> 40));
    buffer_free(&plain);
    free(shorter);
}

char *short_name(const char *name, size_t width)
{
    struct buffer text = {0};
    append_short_name(&text, name, width, false);
    buffer_append(&text, "", 1);
    char *copy = must_have(strdup(must_have(text.data)));
    buffer_free(&text);
    return copy;
}
