// What graphs hold. These are interned in the arena, so records and tallies name them by number,
// and they have no padding.
#pragma once

#include "base/arena/frames.h"
#include "base/arena/intern.h"

// Kernels, copies or fills that are alike, and were captured at one place.
struct outline_row {
    name_id name; // Of a kernel.
    stack_id stack;
    uint8_t kind;           // An enum work_kind.
    uint8_t source, target; // Of a copy, with unified addresses resolved.
    uint8_t unused;
    uint32_t count;
};

// What runs at each launch. Updates of shapes and addresses leave it as it is.
struct outline {
    stack_id stack;  // Where the graph was captured, or else instantiated.
    name_id census;  // Nodes of every type, as "NAME_ID*COUNT " pairs.
    uint32_t shapes; // A hash of those that it began with. It parts the sizes of one model.
    uint32_t runs;   // The sum of its rows' counts.
    uint32_t row_count;
    struct outline_row rows[];
};

// A launch of a graph has one of these in place of a kernel's name.
struct graph_launch {
    arena_id outline;  // Zero if it is unknown.
    uint16_t obstacle; // An enum obstacle.
    uint16_t is_twin;
};

static inline struct graph_launch graph_launch_at(arena_id id)
{
    return id ? *(const struct graph_launch *)interned_bytes(id) : (struct graph_launch){0};
}

static inline const struct outline *outline_at(arena_id id)
{
    static const struct outline unknown;
    return id ? interned_bytes(id) : &unknown;
}
