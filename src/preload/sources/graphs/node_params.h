// What a node does, from the driver's structures for its parameters.
#pragma once

#include "pool/timeline_record.h"
#include "preload/sources/graphs/node_structs.h"
#include "preload/sources/places/shapes.h"

struct node_work {
    struct outline_row row; // With a count of one, if it is a kernel, a copy or a fill.
    uint64_t context;       // Of a kernel, if the node names one.
    union {
        uint32_t shape[SHAPE_VALUES];
        uint64_t bytes;
    };
};

// `params` is the structure for that type, which the driver has accepted. Both leave out the stack.
struct node_work node_work_from(enum node_type type, const void *params, bool is_first_version);
struct node_work node_work_read(const struct listed_node *node);
