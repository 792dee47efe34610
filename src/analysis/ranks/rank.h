// What one process did in NCCL, and how it stood at its end: all that other ranks are compared
// with. It holds no pointers into a trace, and all its numbers are of one type, for digests.
#pragma once

#include "analysis/findings/place.h"
#include "format/collectives.h"

// A wait that is shorter accuses nobody.
#define STALL_NS NS_PER_SECOND
#define NO_MEMBER UINT64_MAX

enum {
    RANK_LINES = 8,
    MOST_RANK_PLACES = 256
};

struct user_frames {
    struct place_frame each[PLACE_FRAMES];
};

// With a parent, the size and the rank are those in the parent.
struct rank_membership {
    uint64_t communicator, parent;
    uint64_t size, rank, key; // The size is zero if they are unknown.
    uint64_t local_ranks;
};

struct rank_operation {
    uint64_t sequence, count; // The last number, and how many up to that.
    uint64_t kind, bytes, is_in_graph;
    uint64_t time_ns;
    uint64_t place; // Its position among the rank's, plus one.
};

// Operations that are numbered together.
struct channel_key {
    uint64_t communicator;
    uint64_t kind; // COLLECTIVE_SEND, COLLECTIVE_RECEIVE, or zero for all others.
    uint64_t peer;
};

struct rank_channel {
    struct channel_key key;
    uint64_t entered, finished; // The second is what is known to have.
    uint64_t first, count;      // Its latest operations, among the rank's.
};

struct rank_totals {
    uint64_t communicator, kind;
    uint64_t count, bytes;
    uint64_t launched, in_graphs; // Of those that were recorded.
};

// The kernel of some operations that every member timed.
struct rank_sample {
    struct channel_key channel;
    uint64_t sequence, count, kind, bytes;
    uint64_t start_ns, ns;
    uint64_t exposed_ns; // In which no other work ran.
    uint64_t weight;     // How many it stands for.
    uint64_t is_steady;
};

struct rank_line {
    uint64_t key, ns; // The time of its work, and for which the device waited for it.
    struct user_frames frames;
};

enum fate {
    FATE_RUNNING,
    FATE_EXITED,
    FATE_UNKNOWN, // Its trace just stops.
    FATE_KILLED
};

enum waiting {
    WAITS_NOT,
    WAITS_IDLY,    // It has queued nothing for a while.
    WAITS_IN_CALL, // Or it has aborted.
};

struct rank {
    int64_t number; // NO_RANK if it has none.
    uint64_t pid;
    uint64_t end_ns, wall_end_ns; // The second is zero in an old trace.
    uint64_t steady_ns;
    uint64_t fate, waiting;
    uint64_t is_blocked;                   // In a call, or polling, for however short a time.
    uint64_t is_joining;                   // Blocked in making a communicator.
    uint64_t has_aborted;                  // Its communicators, just before its end.
    uint64_t has_faulted, runs_own_kernel; // The second, without end.
    uint64_t has_launched, nccl_kernels;
    char state[400];
    struct user_frames where;
    struct buffer memberships, channels, operations, totals, samples;
    struct buffer places; // Of struct user_frames.
    struct buffer lines;  // The costliest, first.
};

static inline struct channel_key channel_of(uint64_t communicator, uint64_t kind, uint64_t peer)
{
    return collective_has_peer(kind) ? (struct channel_key){communicator, kind, peer}
                                     : (struct channel_key){.communicator = communicator};
}

static inline uint64_t channel_hash(struct channel_key key)
{
    return hash_integer(key.communicator) + hash_integer(key.peer << 8 | key.kind) * 3;
}

// Whether its positions and kinds are in range, as a digest's may not be.
bool rank_is_sound(const struct rank *rank);
void rank_free(struct rank *rank);
