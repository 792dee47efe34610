// Writes a trace from the packets of others. Start with all zeros, and set the first two.
#pragma once

#include "format/event_reader.h"
#include "format/packet_writer.h"

#include <stdio.h>

struct rewriter {
    FILE *file;
    enum compression compression;
    struct packet_writer writer;
    uint64_t headers_seen, unstored_seen; // Of the input that is being read.
    uint32_t notice_id;
    bool has_started, has_notice;
    uint64_t expanded_bytes;
};

// Any of the functions may write packets.
struct packet_filter {
    void *context;
    void (*take)(void *context, struct event_reader *reader, struct bytes packet,
                 const struct trace_event *event);
    // Before the next header, and at the input's end. May be NULL.
    void (*end)(void *context);
};

// Reads to the end. A trace that was cut stays marked as cut.
void rewriter_copy(struct rewriter *rewriter, struct event_reader *reader,
                   const struct packet_filter *filter);
void rewriter_put(struct rewriter *rewriter, struct bytes packet);
// Call it for each event that is kept. The first one places the notice for older Perfettos.
void rewriter_saw_time(struct rewriter *rewriter, uint64_t time_ns);
// False if memory ran out. Errors of the file stay in the file.
bool rewriter_finish(struct rewriter *rewriter);

// Appends a field as it was read.
void proto_put_field(struct buffer *out, const struct proto_field *field);
