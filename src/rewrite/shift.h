// Moves every time in a process's packets, and gives it ids that no other process has, because
// Perfetto takes processes with one pid for one. Start with all zeros.
#pragma once

#include "rewrite/rewriter.h"

struct shift {
    struct rewriter *rewriter;
    int64_t by_ns;
    uint64_t process; // Any number that tells it from the others.
    struct map owners, new_ids;
    struct buffer packet;
};

void shift_packet(struct shift *shift, struct event_reader *reader, struct bytes packet,
                  const struct trace_event *event);
void shift_free(struct shift *shift);
