// The one loop over traces. It tells processes apart, joins each one's segments, and gives its
// items as they come and its events in order of time. inputs.h feeds it files and rings.
#pragma once

#include "reader/decode.h"
#include "reader/process.h"
#include "reader/sorter.h"

// Each includes those before it, and costs more.
enum depth {
    READS_ITEMS,
    READS_TOTALS, // The catalog, and each item decoded.
    READS_EVENTS, // In order of time, but for quick calls that have no effect.
    READS_EVERY_EVENT
};

struct consumer {
    void *context;
    enum depth depth;
    bool takes_calls; // As items, even if they returned. They are nearly all that a trace holds.
    void (*begin)(void *context);
    // False if the trace has too much to hold, which ends its reading.
    bool (*item)(void *context, const struct item *item, const struct decoded *decoded);
    void (*event)(void *context, const struct event *event, const struct timing *timing);
    void (*end)(void *context);
};

// Start with all zeros, and set the first.
struct reader {
    struct consumer consumer;
    bool should_stop;        // A consumer may set it, and the rest is then passed over.
    uint64_t unstored_calls; // In all files so far.

    // Of the process that is being read.
    struct process_facts process;
    struct catalog catalog;
    const char *path; // Of its current file.
    struct sorter sorter;
    struct known_calls *known;
};

// A trace_visitor. What came before a cut or damage stays counted.
void reader_add_trace(struct item_reader *items, const char *path, void *reader);
// Ends the last process.
void reader_finish(struct reader *reader);
