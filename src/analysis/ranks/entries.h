// Reads one process's collectives, and ties each to the launch that runs it. Start with all zeros.
#pragma once

#include "analysis/ranks/timed.h"

struct entries {
    struct buffer memberships, series, channels, threads;
    struct map membership_positions, series_positions, channel_positions, thread_positions;
    struct map stacks; // By series and size.
    struct timed_collectives timed;
    uint64_t aborted_ns; // When ncclCommAbort was last called.
};

// False if there are too many to hold.
bool entries_take_item(struct entries *entries, const struct item *item);
void entries_take_call(struct entries *entries, const struct activity *call);
// Moves all into the rank's lists, and readies it for the next process.
void entries_finish(struct entries *entries, const struct model *model, struct rank *rank);
