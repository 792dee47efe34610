// Streams a trace as whole slices and notes, by pairing its begin and end events.
#pragma once

#include "format/event_reader.h"

enum item_kind {
    ITEM_CALL,
    ITEM_NOTE, // An instant event about the run; `name` is one of the NOTE_ titles.
    ITEM_WORK, // On a device's or a stream's track.
    ITEM_CALLBACK,
    ITEM_RANGE_BEGINS, // Comes early, and with no duration. ITEM_RANGE follows.
    ITEM_RANGE,
    ITEM_MARK,
    ITEM_SAMPLE, // Of a thread; `name` is its state.
    ITEM_COLLECTIVE,
    ITEM_LEDGER, // It has nothing but `begin_fields`, which are those of a PACKET_LEDGER.
    ITEM_MEANS,  // The same for a PACKET_MEANS.
};

// Its pointers last until the next item is read.
struct item {
    enum item_kind kind;
    const char *name;
    const char *category;
    const struct trace_track *track;
    uint64_t start_ns;
    uint64_t duration_ns;
    uint32_t sequence;
    unsigned depth;
    bool is_unfinished; // It was still open when the trace ended.
    struct bytes begin_fields;
    struct bytes end_fields;
    struct event_reader *labels; // That give its fields their names.
};

// What the arguments that cutrace adds say about a call, or about the calls that a note counts.
struct attributes {
    bool has_returned;
    bool is_success;
    bool is_error;
    bool is_captured;
    bool is_exact;
    bool is_in_graph;
    bool is_twin;
    uint8_t obstacle; // An enum obstacle.
    bool is_pageable;
    bool has_started;
    char result[64]; // By name, or in digits if it has none.
    const char *kernel;
    const char *direction;      // As the call gave it.
    const char *true_direction; // With unified addresses resolved, for a slice on a device.
    const char *symbol;
    const char *call;
    const char *category;
    uint64_t bytes;
    uint64_t count;
    uint64_t errors;
    uint64_t device;
    uint64_t tid;
    uint64_t queued_ns;
    uint64_t stack_id;
    uint64_t graph; // The id of the outline that it launches, or is a node of.
    uint64_t shape; // A hash of a grid and a block.
    uint64_t blocks;
    uint64_t stream_key; // A call's handle. A thread's own default stream has its tid too.
    uint64_t handle;     // The CUDA event, the graph or the context that a call is about.
    uint64_t stream_id;  // Of a slice on a device.
    uint64_t total_ns, folded, dropped, time_ns;
};

enum {
    STREAM_KEY_LEGACY = 1,
    STREAM_KEY_PER_THREAD = 2
};

static inline bool stream_key_is_per_thread(uint64_t key)
{
    return key % 8 == STREAM_KEY_PER_THREAD;
}

// The last segment that was read. Copy it to the next file's reader, and the segments of one run
// are read as one process.
struct run_position {
    uint64_t run;
    uint64_t segment;
};

struct item_reader {
    struct run_position position;
    bool is_in_repeat; // Of what earlier segments have said.
    bool skips_segments;
    struct event_reader events;
    struct buffer stacks; // Of open slices.
    struct map stack_positions;
    struct buffer spare_stacks; // Positions of those that no track has now.
    char range_name[1024];
    size_t held_bytes;
    size_t stacks_emptied;
    uint64_t last_ns;
    struct trace_event waiting;
};

// Start with all zeros, and open `events.packets`. Calls come in the order of their ends on each
// thread, and those that never returned come last.
bool item_reader_next(struct item_reader *reader, struct item *item);
void item_reader_close(struct item_reader *reader);

struct attributes item_attributes(const struct item *item);
// Walks every argument, using up a copy of the item.
bool item_next_arg(struct item *rest, struct trace_arg *arg);

static inline bool item_starts_process(const struct item *item)
{
    return item->kind == ITEM_NOTE && strcmp(item->name, NOTE_PROCESS) == 0;
}

// The item that a lone event stands for. A slice has only its begin, and no duration.
struct item item_of_event(struct event_reader *reader, const struct trace_event *event);

// Whether this end is only that of a segment. The slice begins again in the next, and counts there.
bool slice_goes_on(struct event_reader *reader, const struct trace_event *end);
// Whether it stands for calls that have no slices.
bool note_counts_calls(const struct item *note);
