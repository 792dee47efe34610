// The nodes of an executable graph, kept in step with its updates. One thread at a time.
#pragma once

#include "format/obstacles.h"
#include "preload/sources/collectives/collectives.h"
#include "preload/sources/graphs/node_params.h"

struct node {
    struct listed_node listed; // Updates name it by this handle, even once its graph is gone.
    struct node_work work;
    arena_id collectives; // See collectives_take_captured().
    bool is_disabled;
    bool is_paired; // The driver has confirmed which node of the twin is its copy.
};

// All zeros is empty.
struct contents {
    struct buffer nodes;
    struct map positions; // Filled at the first need.
    stack_id stack;
    uint64_t shapes;
    bool is_unknown;
    bool is_controlled_by_device;
    bool is_outlined; // The next three are current.
    arena_id outline;
    struct buffer collectives; // Of struct replayed_collectives.
    enum obstacle obstacle;    // That its nodes make.
};

// Without a capture, `stack` stands for the graph's place.
void contents_read(struct contents *contents, uint64_t graph, stack_id stack);
// After an update from that graph. `parent` is NULL unless only its child graph was updated.
void contents_update(struct contents *contents, const struct node *parent, uint64_t graph);
// NULL if there is none, and the contents are then unknown.
struct node *contents_find(struct contents *contents, uint64_t handle);
void contents_set_work(struct contents *contents, struct node *node, struct node_work work);
void contents_outline(struct contents *contents);
void contents_free(struct contents *contents);

static inline size_t contents_count(const struct contents *contents)
{
    return BUFFER_COUNT(&contents->nodes, struct node);
}

static inline struct node *contents_node(const struct contents *contents, size_t position)
{
    return &BUFFER_ITEMS(&contents->nodes, struct node)[position];
}
