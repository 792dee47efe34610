// Turns what a ring still holds into trace. A child process does the work, because a program that
// crashed may have written over its ring first.
#pragma once

#include "format/schema.h"
#include "reader/ring/rings.h"

#include <sys/types.h>

enum stream_content {
    STREAM_TRACE,  // The file, and then the ring.
    STREAM_RECENT, // The run's two newest segments, and then the ring.
    STREAM_RUN,    // All of its segments, and then the ring.
    STREAM_ALONE,  // The totals, and then the ring, for when the file is out of reach.
    STREAM_STATUS, // Only the totals, the ledger and the calls in flight, as they are now.
};

struct ring_stream {
    int fd;
    pid_t child;
    char *ring_path;
};

// `trace` is the file that the ring went on from when it was read. If no child can be started, it
// says so, and `fd` and `child` are negative.
struct ring_stream ring_stream_open(const struct ring *ring, enum stream_content content,
                                    const char *trace);
// Close `fd` first. False if the child did not finish its work. It says so if the ring is damaged.
bool ring_stream_end(struct ring_stream stream);
// Appends what the ring holds to its trace, or makes the trace if there is none yet.
bool ring_finish_in_place(const struct ring *ring, const char *trace);

// Zeros unless it is an ordinary file that starts with a header.
struct trace_identity trace_identify(const char *path);
// Whether this file is the one that the ring goes on from.
bool ring_continues(const struct ring *ring, const char *trace);
