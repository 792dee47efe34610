// All that it takes to go on with a trace from a known size of its file. The pool has room for two,
// so the newest is whole whenever the process dies.
#pragma once

#include "encode/sweep.h"

#define PUSHES_ROOM (256 * KIB)

struct checkpoint {
    uint64_t file_size;
    uint64_t carried_bytes;
    uint32_t oldest_segment;
    uint32_t track_count, tally_count, pushes_size;
    struct progress progress;
    struct sequence sequences[SHARED_SEQUENCES];
    struct clock_reading earlier_time, time;
    struct device_usage_seen usage[MAX_DEVICES];
    char path[PATH_MAX];

    // Only the parts in use are written, so that the rest takes no memory.
    struct drops_seen drops;
    struct call_tally tallies[MAX_TALLIES];
    struct call_track tracks[QUEUE_COUNT];
    _Alignas(8) uint8_t pushes[PUSHES_ROOM]; // Each track's, end to end.
};

static inline struct checkpoint *checkpoint_at(struct pool *pool, uint64_t generation)
{
    return (struct checkpoint *)pool->checkpoints[generation % 2];
}

void checkpoint_save(const struct sweep *sweep);
// From a private copy of another process's pool. The file and the clock are left to the caller.
void checkpoint_load(struct sweep *sweep, const struct checkpoint *checkpoint);
