// Follows everything that might mark a job's steps: each NVTX range, and each launch of one kernel
// and shape. Which one does is known only at the end, in steps.c. A round of a marker lasts from
// one time that it comes to the next, and ends only when its work is done. Start with all zeros.
#pragma once

#include "analysis/model/host.h"
#include "analysis/model/queues.h"

enum {
    SLOW_ROUNDS = 16,
    ROUND_SAMPLES = 512,
    PATTERNS = 3,
    // A few kernels over and over are a loop, and a step is more than that.
    LEAST_LAUNCHES = 3
};

struct round {
    uint64_t number; // From 1.
    uint64_t start_ns, duration_ns;
};

// Rounds in a row that are alike in their launches, their length, and whether they load code.
struct stretch_of_rounds {
    uint64_t from_ns, to_ns;
    uint64_t rounds, ns, launches;
    uint64_t outside; // Launches outside the marker's range.
    uint64_t loading; // Rounds that loaded code.
};

// The rounds of a marker that had as many launches as the one before.
struct pattern {
    uint64_t period;   // Launches on the marker's stream, if those are most.
    uint64_t launches; // On all streams, in a usual round.
    uint64_t lead;     // Of the rounds with that many, over the others.
    uint64_t rounds, all_launches, ns;
    uint64_t first_launch, last_launch;
    uint64_t first_novelties, novelties; // Before it, and while it lasted.
};

struct round_sample {
    uint64_t start_ns;
    float duration_ns;
    uint32_t launches;
};

struct marker {
    uint64_t key;
    uint32_t row; // A range's, or a launch's group.
    bool is_range, is_graph, is_named_like_step;
    uint64_t count, first_launch;
    uint64_t launches_inside; // Its range.

    struct mark {
        uint64_t due_ns; // Zero if it has not come since recording started.
        uint64_t launches, loads, stream_serial, stream_operations;
        uint64_t launches_inside;
        struct causes idle;
        int tid; // Zero for a range or a graph.
        uint64_t thread_launches;
    } last;
    uint64_t last_period, last_duration_ns;
    bool is_open; // Its range.

    struct pattern patterns[PATTERNS];
    struct buffer stretches;
    uint64_t shortest_stretch_ns;
    struct buffer samples; // Of rounds, drawn at random.
    uint64_t sampled;
    struct slow_round {
        struct round round;
        struct causes idle;
    } slowest[SLOW_ROUNDS];
    struct buffer series; // Each round, or the slowest of every so many.
    unsigned halvings;
};

struct markers {
    struct buffer all; // Of pointers.
    struct map by_key;
    size_t ranges;
    uint64_t novelties; // New kernels or shapes that came with newly loaded code.
    uint64_t loads_at_novelty;
    uint64_t loads;     // So far. The caller counts them.
    struct causes idle; // So far. The caller adds to it.
    bool keeps_series;
};

// `idle` is what has gone by since the last launch, and is not in `markers->idle` yet.
void markers_take_range(struct markers *markers, const struct queues *queues,
                        const struct event *edge, const char *name, const struct causes *idle,
                        unsigned device);
// Before its work is queued.
void markers_take_launch(struct markers *markers, const struct queues *queues,
                         const struct stream *stream, const struct event *launch,
                         uint64_t thread_launches);
// Calls were not recorded for a while.
void markers_interrupt(struct markers *markers);
void markers_free(struct markers *markers);

static inline size_t markers_count(const struct markers *markers)
{
    return BUFFER_COUNT(&markers->all, struct marker *);
}

static inline struct marker *markers_at(const struct markers *markers, size_t position)
{
    return BUFFER_ITEMS(&markers->all, struct marker *)[position];
}

// Whether they differ by at most one part in so many.
static inline bool are_within(uint64_t a, uint64_t b, uint64_t parts)
{
    return max_u64(a, b) - min_u64(a, b) <= max_u64(a, b) / parts;
}
