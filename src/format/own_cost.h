// What cutrace took of the job's time, as a NOTE_COST gives it: each figure since the last one.
#pragma once

#include "base/common.h"

// The name, the key, and the words for people.
#define COSTS(X)                                                                                   \
    X(CALLS, "calls_ns", "calls")                                                                  \
    X(START, "start_up_ns", "timing and stacks at the start")                                      \
    X(TIMING, "timing_ns", "timing")                                                               \
    X(STACKS, "stacks_ns", "stacks")                                                               \
    X(SAMPLES, "samples_ns", "host samples")                                                       \
    X(MEMORY, "memory_ns", "memory")                                                               \
    X(GRAPHS, "graphs_ns", "graphs")

enum cost_kind {
#define X(name, key, words) COST_OF_##name,
    COSTS(X)
#undef X
    COST_KINDS
};

#define KEY_WORKING "working_ns"
#define KEY_PARTIAL "partial"

struct own_cost {
    uint64_t ns[COST_KINDS];
    uint64_t working_ns;
    uint64_t is_partial; // Some setting adds work that is not measured.
};

static inline const char *cost_key(enum cost_kind kind)
{
#define X(name, key, words) key,
    return (const char *const[]){COSTS(X)}[kind];
#undef X
}

static inline uint64_t cost_total_ns(const struct own_cost *cost)
{
    uint64_t ns = 0;
    for (size_t kind = 0; kind < COST_KINDS; kind++)
        ns += cost->ns[kind];
    return ns;
}
