// Timings of work that is not in this file, so that a segment or a cut can estimate the work that
// it holds untimed. Each PACKET_MEANS has those of one group: work of one name and one shape.
#pragma once

#include "base/map.h"
#include "format/proto.h"

// Traces hold keys that were made from these, so their values and the two functions never change.
enum group_kind {
    GROUP_OF_KERNELS = 1,
    GROUP_OF_COPIES,
    GROUP_OF_FILLS,
    GROUP_OF_GRAPHS
};

#define NAME_OF_UNNAMED "(unnamed)"
#define NAME_OF_UNDIRECTED "(unknown)"
#define NAME_OF_FILLS "Memset"
#define NAME_OF_GRAPHS "Graph"

static inline uint64_t group_key_fold(uint64_t key, uint64_t number)
{
    return (key + number) * GOLDEN_RATIO;
}

uint64_t group_key_of_name(enum group_kind kind, const char *name);

// A kernel's shape is instead its grid and its block, folded in that order.
static inline uint64_t shape_of_size(uint64_t bytes)
{
    return bytes ? 64U - (unsigned)__builtin_clzll(bytes) : 0;
}

// That of a graph's launch, and of its nodes whatever their own shapes are. A sample times all the
// nodes of a name, so their mean is a fair one.
static inline uint64_t shape_of_graph(uint64_t graph, bool is_twin)
{
    return graph ? ~(2 * graph + is_twin) : 0;
}

struct timings {
    uint64_t count, sum_ns, longest_ns;
    double sum_of_squares;
    uint64_t by_events;                    // And not by CUPTI.
    uint64_t pageable, uploads, downloads; // Of copies.
};

// One operation's. `direction` has unified addresses resolved.
struct timings timings_of(uint64_t ns, bool is_exact, bool is_pageable, const char *direction);
void timings_add(struct timings *sum, const struct timings *more);

enum {
    MAX_CARRIED_GROUPS = 200000
};

// Timings by key. All zeros is empty.
struct means {
    struct buffer each;
    struct map positions;
};

// It leaves out new groups past `most`, and when memory runs out.
void means_add(struct means *means, uint64_t key, const struct timings *timings, size_t most);
// NULL if there are none.
const struct timings *means_find(const struct means *means, uint64_t key);
void means_free(struct means *means);

// Appends the packet of one group. Positions count from 0 up to `positions.count`.
void means_write(const struct means *means, size_t position, struct buffer *packet);
// Takes the fields of a PACKET_MEANS, and returns the key.
uint64_t means_read(struct bytes fields, struct timings *timings);
