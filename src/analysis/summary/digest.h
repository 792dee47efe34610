// A summary as bytes, so that processes and machines can each make a part of one. Only the build
// that wrote a digest reads it: it is for carrying, not for keeping.
#pragma once

#include "analysis/summary/summary.h"

#define DIGEST_MAGIC "cutrace digest\n"

// The summary must not be sorted yet.
void digest_write(const struct summary *summary, struct buffer *out);
// Fills an empty summary. Returns NULL, or a sentence whose subject is the file.
const char *digest_read(struct summary *summary, struct bytes in);
