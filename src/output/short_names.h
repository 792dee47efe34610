// C++ names, cut down to a width.
#pragma once

#include "base/buffer.h"

// Appends it escaped. With `is_ambiguous`, it ends with a hash of the whole name.
void append_short_name(struct buffer *out, const char *name, size_t width, bool is_ambiguous);
// The same as a text of its own. Free it.
char *short_name(const char *name, size_t width);
// As code in Markdown, in which nothing that it holds has any effect, in a table either.
void append_markdown_name(struct buffer *out, const char *name, size_t width, bool is_ambiguous);
