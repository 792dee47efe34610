// Puts one process's events in order of time, and hands each call over with its timing. A trace
// holds events in batches, by thread, so they wait here until enough have gathered. One that comes
// too late even for that is given the latest time so far.
#pragma once

#include "base/buffer.h"
#include "reader/event.h"

enum {
    // A timing sorts just after its call, but other threads' events may have the same time.
    HELD_EVENTS = 16
};

// Start with all zeros, and set the first two.
struct sorter {
    // `timing` is NULL unless the event is a call whose work was timed, or a timing.
    void (*deliver)(void *context, const struct event *event, const struct timing *timing);
    void *context;

    struct buffer waiting, runs;
    uint64_t latest_ns;
    uint64_t held_count;
    struct timed_event {
        struct event event;
        struct timing timing;
    } held[HELD_EVENTS];
};

void sorter_add(struct sorter *sorter, const struct event *event);
// Delivers the rest, and frees them.
void sorter_finish(struct sorter *sorter);
