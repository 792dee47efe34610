// The events that a twin of a graph has between its nodes, and the nodes' times that they give.
#pragma once

#include "preload/sources/timing/state.h"

// The end of a node, or the start of a graph or a child graph.
struct mark {
    uint64_t event;
    struct work_record work; // Of the node, if it is timed.
    bool is_timed;
    bool overlaps;             // With a node before it, so no mark delays its start.
    uint64_t start_ns, end_ns; // The poller's.
};

// Positions of two marks. The node of the second starts after the first.
struct mark_order {
    uint32_t before, after;
};

// Its twin uses it, and so does a launch until that has been read. Only a sole user may change it.
struct marks {
    unsigned users; // Under the lock.
    uint64_t context, context_id;
    struct buffer each, order;
};

// Gives it that many marks, with their events. The context must be current.
bool marks_create_events(struct marks *marks, size_t count);
// Under the lock. `marks` may be NULL.
void marks_release(struct marks *marks);
// For the poller, once the launch has finished. It emits the nodes, inside the launch's record.
void marks_emit(struct marks *marks, const struct device_clock *clock,
                const struct work_record *launch);

static inline struct mark *mark_at(const struct marks *marks, size_t position)
{
    return &BUFFER_ITEMS(&marks->each, struct mark)[position];
}
