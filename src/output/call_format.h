// One call as one line, for `cutrace dump`. Neither form ends in a newline.
#pragma once

#include "reader/items.h"

// `origin_ns` is the time that shows as zero.
void format_call_text(struct buffer *out, const struct item *call,
                      const struct attributes *attributes, uint64_t origin_ns);
void format_call_json(struct buffer *out, const struct item *call,
                      const struct attributes *attributes);
void format_args_json(struct buffer *out, const struct item *call);
