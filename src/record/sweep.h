// Reads the threads' queues and tallies, and feeds them to the encoder. Owned by the writer thread.
#pragma once

#include "record/encoder.h"
#include "record/pool.h"

struct sweep {
    struct pool *pool;
    struct encoder encoder;
    struct buffer cursors; // One for each queue that was ever used.
    const struct settings *settings;
    size_t notes_written;
    uint64_t drops_seen;
    uint64_t calls_of_ended_threads;
    bool has_described_process;
};

// `sweep` must be all zeros.
void sweep_init(struct sweep *sweep, struct pool *pool, const struct settings *settings);
void sweep_describe_process(struct sweep *sweep);

// Encodes what was recorded up to now, and says whether there was anything. It calls `store`
// whenever there is output, and stops early if that fails.
bool sweep_queues(struct sweep *sweep, bool (*store)(void));
// Adds the tallies, and ends the open chunk.
void sweep_flush(struct sweep *sweep, bool mark_complete);
// Every call that the program has made, stored or not.
uint64_t sweep_count_calls(const struct sweep *sweep);
