// Keeps the part of a trace that overlaps a window, as a whole trace. Start with all zeros, and set
// the first four.
#pragma once

#include "format/means.h"
#include "rewrite/cut_ledger.h"

struct cut {
    struct rewriter *rewriter;
    uint64_t from_ns, to_ns;
    bool is_relative; // To the first call of the first process. It is cleared once that is known.
    uint64_t kept_slices;
    struct buffer sequence_times; // When each one's last event that was kept happened.
    struct buffer tracks;
    struct map track_positions;
    struct buffer packet, held_flow;
    uint64_t process; // Its track.
    struct cut_ledger ledger;
    struct means means; // Of the timed work that is left out.
};

void cut_add_trace(struct cut *cut, struct event_reader *reader);
void cut_free(struct cut *cut);
