// The readings of the clock that a twin of a graph takes between its nodes, and the nodes' times
// that they give.
#pragma once

#include "preload/sources/timing/state.h"

enum {
    MOST_MARKS = 8192, // Of all twins together. Each has a slot for its reading.
    // A twin starts with these, back to back, to show what a mark itself takes.
    LEADING_MARKS = 5
};

// The end of a node, or the start of a graph or a child graph.
struct mark {
    struct work_record work; // Of the node, if it is timed.
    bool is_timed;
    uint64_t start_ns; // The poller's.
};

// Positions of two marks. The node of the second starts after the first.
struct mark_order {
    uint32_t before, after;
};

// Its twin uses it, and so does a launch until that has been read. Only a sole user may change it.
struct marks {
    unsigned users; // Under the lock.
    size_t first_slot;
    const uint64_t *readings; // One for each mark.
    struct buffer each, order;
};

// With one user. NULL if there is no room.
struct marks *marks_create(size_t count, const uint64_t *slots);
// Under the lock. `marks` may be NULL.
void marks_release(struct marks *marks);
// For the poller, once the launch has finished. It emits the nodes, inside the launch's record.
void marks_emit(struct marks *marks, const struct work_record *launch);

static inline size_t marks_count(const struct marks *marks)
{
    return BUFFER_COUNT(&marks->each, struct mark);
}

static inline struct mark *mark_at(const struct marks *marks, size_t position)
{
    return &BUFFER_ITEMS(&marks->each, struct mark)[position];
}
