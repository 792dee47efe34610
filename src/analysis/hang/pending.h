// Works out which operations a process has queued and not seen finish. A stream runs in order, so
// one that is known to have finished, by its timing or by a wait, clears all before it.
// Start with all zeros.
#pragma once

#include "reader/items.h"
#include "support/set.h"

struct queued_operation {
    uint64_t start_ns, end_ns; // Of its call.
    const char *name;          // NULL for an event's record.
    int tid;
};

enum certainty {
    PERHAPS_FINISHED,  // Nothing was timed, and nothing has waited for it.
    SURELY_UNFINISHED, // Something from the first to the last.
    SURELY_RUNNING,    // The first, which is also the last.
};

struct pending_stream {
    uint64_t handle;                     // 1 for the legacy stream, and 2 for a thread's own.
    struct queued_operation first, last; // The oldest unfinished operation is in this range.
    uint64_t count;
    bool reaches_further_back;
    const char *first_collective; // NCCL's, or NULL.
    enum certainty certainty;
    unsigned device; // Known only if it is surely running.
};

struct pending {
    struct buffer streams;
    struct map stream_positions;
    struct map event_streams, event_times;
    struct buffer sightings;
    struct map sighting_positions;
    uint64_t all_finished_until_ns;
    bool is_context_awaited; // By a call in flight.
};

// Takes any item of one process. Names go into `texts`.
void pending_take(struct pending *pending, struct set *texts, struct call_reader *reader,
                  const struct item *item, const struct outcome *outcome);
// Appends a pending_stream for each, and readies it for the next process.
void pending_finish(struct pending *pending, struct buffer *streams);

static inline bool is_collective(const char *kernel)
{
    return strncmp(kernel, "nccl", strlen("nccl")) == 0 || strstr(kernel, " nccl");
}
