// Streams a trace's events, with their times, tracks and labels resolved. Owned by one thread.
// The file is untrusted: whatever is wrong with it ends the reading, as `packets.state` shows.
#pragma once

#include "base/map.h"
#include "format/keys.h"
#include "format/packet_reader.h"

struct trace_track {
    uint64_t uuid;
    int pid;
    int tid; // Zero unless this is a thread's track, or lies under one.
    char name[64];
};

// Its pointers last until the next event is read.
struct trace_event {
    enum event_type type;
    uint64_t time_ns;
    uint32_t sequence; // Sequences are numbered from 0, in the order of their first packets.
    const struct trace_track *track;
    bool names_its_track; // Otherwise the track is the one of its sequence.
    struct bytes fields;  // For event_title() and event_next_arg().
};

// Each is empty if the event has none.
struct event_title {
    const char *name, *category;
    struct bytes inline_name; // In place of `name`.
};

struct trace_arg {
    const char *key;
    enum key known;
    enum arg_type type;
    uint64_t value;   // A double's bits for ARG_DOUBLE.
    const char *text; // For ARG_TEXT and ARG_LABEL. Only a label is terminated.
    size_t length;
};

struct event_reader {
    struct packet_reader packets;
    struct buffer sequences;
    struct map sequence_positions;
    struct buffer tracks, track_names;
    uint64_t descriptors;
    struct trace_track named_track; // By the latest event.
    struct map track_positions;
    size_t label_bytes;
    uint64_t restarts; // Of any sequence, whose labels then mean something else.
    uint64_t last_sequence_id;
    struct sequence_state *last_sequence;
};

// Start with all zeros, and open `packets`.
bool event_reader_next(struct event_reader *reader, struct trace_event *event);
// The same for any packet, which may hold a counter, a flow (with no type) or no event. Without one
// it has no `fields`, and the time is its sequence's.
bool event_reader_next_packet(struct event_reader *reader, struct bytes *packet,
                              struct trace_event *event);
void event_reader_close(struct event_reader *reader);

// A copy of an event's fields can be read later, until its sequence starts again.
struct event_title event_title(struct event_reader *reader, uint32_t sequence, struct bytes fields);
bool event_next_arg(struct event_reader *reader, uint32_t sequence, struct bytes *fields,
                    struct trace_arg *arg);
// Takes up to `most` of the arguments whose keys are known. Their `key` may be left empty.
size_t event_known_args(struct event_reader *reader, uint32_t sequence, struct bytes *fields,
                        struct trace_arg *args, size_t most);
