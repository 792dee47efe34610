// A twin is a copy of an executable graph with a stamp (stamps.h) after each of its nodes. It is
// launched in the graph's place now and then.
//
// One thread at a time, without the lock. All zeros is none.
#pragma once

#include "preload/sources/graphs/contents.h"
#include "preload/sources/timing/marks.h"

struct twin {
    uint64_t graph;      // A clone. It is made early, since programs destroy the original.
    struct buffer nodes; // Its struct listed_node, in the order of the contents.
    uint64_t flags;      // For instantiating it.
    uint64_t executable; // Zero until it is built.
    uint64_t device_bytes;
    struct marks *marks;
};

// These return what kept them from it. OBSTACLE_DRIVER is not worth a retry.
enum obstacle twin_clone(struct twin *twin, const struct contents *contents, uint64_t graph);
// With a stream, it is uploaded too.
enum obstacle twin_build(struct twin *twin, uint64_t stream);
// A clone lists its nodes in the original's order, but the program's results must not rest on that.
// So only nodes that the driver pairs, while their graph exists, have a copy. Others give zero.
void twin_pair_nodes(const struct twin *twin, struct contents *contents);
uint64_t twin_copy_of(const struct twin *twin, const struct contents *contents,
                      const struct node *node);
// Whether others may be waiting for its room.
bool twins_are_crowded(void);
bool twins_lack_memory(void);
// Lets its marks say what the nodes do now. False while its last launch has not been read.
bool twin_prepare(struct twin *twin, const struct contents *contents);
void twin_destroy(struct twin *twin);

static inline struct listed_node *twin_node(const struct twin *twin, size_t position)
{
    return &BUFFER_ITEMS(&twin->nodes, struct listed_node)[position];
}

static inline size_t twin_node_count(const struct twin *twin)
{
    return BUFFER_COUNT(&twin->nodes, struct listed_node);
}

static inline uint32_t twin_mark_of(size_t position)
{
    return (uint32_t)position + LEADING_MARKS;
}
