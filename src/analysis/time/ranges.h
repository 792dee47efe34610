// Charges device time to NVTX ranges. Work belongs to the ranges that were open on the thread that
// launched it. A thread with none, such as PyTorch's backward thread, works for every open range.
// It takes happenings in order. Start with all zeros.
#pragma once

#include "analysis/model/work.h"
#include "reader/events.h"

struct ranges {
    struct buffer accounts;
    struct map account_positions;
};

// For a call that queues work, and again if that was timed.
void ranges_take_launch(struct ranges *ranges, const struct work *work,
                        const struct happening *launch);
// False for a start that only repeats one from an earlier segment, or if there is no room.
bool ranges_take_edge(struct ranges *ranges, struct totals *table, const struct happening *edge);
// Sets the bounds, and frees the rest.
void ranges_finish(struct ranges *ranges, struct totals *table);
