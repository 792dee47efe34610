// Sums by stretch of time, in bounded memory: the stretches double in length as the run goes on, or
// when there are too many sums. They may be added in any order. Start with all zeros, and set
// `most`.
#pragma once

#include "base/buffer.h"

enum {
    MAX_BINS = 1 << 13,
    RECENT_CELLS = 1 << 13
};

enum cell_kind {
    CELL_CALL,    // Row: among the calls. Detail: the bucket of its time, or zero.
    CELL_ERROR,   // Row: among the failures.
    CELL_LAUNCH,  // Row: a group of work.
    CELL_TIMED,   // The same, with a bucket.
    CELL_NODE,    // The same, for a graph's node that no launch counts.
    CELL_MEMORY,  // Row: a site. The sum is the change in its bytes.
    CELL_HIGHEST, // Row: a level of memory. It has no sum, but the most that the level rose to.
    CELL_PLACED,  // Launches. Row: a sighting, unless the detail has OF_GROUP.
    CELL_RAN,     // The same, at the time when their work ran.
    CELL_IDLE,    // Row: among the idle charges.
    CELL_FINDING, // Row: a rule.
};

enum {
    MAX_CELL_ROWS = 1 << 19,
    OF_GROUP = 1,
    WAS_TIMED = 2
};

struct cell_key {
    uint32_t row : 19;
    uint32_t born : 13; // For memory, the bin in which it was allocated.
    uint16_t bin;
    uint8_t kind, detail;
};

struct cell {
    struct cell_key key;
    uint64_t count;
    uint64_t sum;
};

struct cells {
    size_t most;
    struct buffer all;
    unsigned doublings;
    uint32_t recent[RECENT_CELLS]; // Positions, plus one. Two cells may still share a key.
};

static inline uint64_t cells_bin_ns(const struct cells *cells)
{
    return UINT64_C(1024) << cells->doublings;
}

// Times count from the run's start, and set the key's bins. `born_ns` is at most `time_ns`.
void cells_add(struct cells *cells, uint64_t time_ns, uint64_t born_ns, struct cell cell);
// Each bin gets that share of its part of the stretch as its sum.
void cells_spread(struct cells *cells, uint64_t from_ns, uint64_t to_ns, double share,
                  struct cell_key key);
// Makes the bins long enough to reach that time.
void cells_reach(struct cells *cells, uint64_t time_ns);

// Two buckets for each doubling. None is zero.
static inline uint8_t duration_bucket(uint64_t ns)
{
    ns = max_u64(ns, 2);
    unsigned octave = 63U - (unsigned)__builtin_clzll(ns);
    return (uint8_t)(2 * octave + (ns >> (octave - 1) & 1));
}

static inline uint64_t bucket_floor_ns(unsigned bucket)
{
    return (UINT64_C(2) + bucket % 2) << (bucket / 2 - 1);
}
