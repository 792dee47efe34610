// NCCL's communicators, with exact totals that the calling threads keep. So those outlast drops,
// segments, and times at which recording is off. Rows are added and never removed.
#pragma once

#include "base/arena/frames.h"
#include "format/collectives.h"

#include <stdatomic.h>

enum {
    MAX_COMMUNICATORS = 4096,
    MAX_SERIES = 16384
};

// Where a process stands in a communicator. For one that was split off, NCCL tells only the key,
// and the size and the rank in the parent.
struct membership {
    uint64_t parent;
    int32_t size, rank, key; // The size is zero while they are unknown.
    uint32_t local_ranks;
};

struct communicator_row {
    uint64_t id;
    struct membership membership;
    _Atomic uint32_t edition; // Rises with each change of that.
    _Atomic uint64_t collectives;
};

// The payload of a RECORD_COLLECTIVE. Sends and receives are numbered for each peer, and all other
// kinds together, from 1.
struct collective_record {
    uint64_t sequence; // Of the last, if there are several.
    uint64_t bytes;    // Of each.
    uint32_t count;
    stack_id stack;
    uint16_t series;
    bool joins_group; // It shares a launch with the one before it.
    bool is_in_graph;
};

// The operations of one kind in one communicator, and for sends and receives with one peer.
struct series_row {
    _Atomic uint64_t count, bytes;
    _Atomic uint64_t last_sequence, last_bytes, last_ticks;
    _Atomic stack_id last_stack;
    int32_t peer;
    uint16_t communicator;
    uint8_t kind;
};

struct collective_log {
    _Atomic uint32_t communicator_count, series_count;
    struct communicator_row communicators[MAX_COMMUNICATORS];
    struct series_row series[MAX_SERIES];
};
