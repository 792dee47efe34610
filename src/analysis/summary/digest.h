// A summary as bytes, so that processes and machines can each make a part of one. The same traces
// give the same bytes, on any machine. A digest is for carrying, not for keeping: only a build with
// the same fields reads it.
#pragma once

#include "analysis/summary/summary.h"

#define DIGEST_MAGIC "cutrace digest\n"

// The summary must not be sorted yet.
void digest_write(const struct summary *summary, struct buffer *out);
// Fills an empty summary. Returns NULL, or a sentence whose subject is the file.
const char *digest_read(struct summary *summary, struct bytes in);
