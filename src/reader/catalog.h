// All that one process has named, with exact counts of each: the rows that its events refer to.
// Start with all zeros.
#pragma once

#include "format/means.h"
#include "format/own_cost.h"
#include "reader/event.h"
#include "reader/graphs.h"
#include "reader/items.h"
#include "reader/totals.h"

enum table {
    TABLE_CALLS,
    TABLE_ERRORS,     // By call and result.
    TABLE_KERNELS,    // Successful launches.
    TABLE_COPIES,     // Successful ones, by direction.
    TABLE_OTHER_WORK, // Fills and graph launches.
    TABLE_RANGES,
    TABLE_CALLBACKS,
    TABLE_COUNT
};

// Operations with one name and one shape.
struct work_group {
    uint64_t key; // As in format/means.h.
    uint32_t row;
    uint8_t table;
    bool was_launched; // By an event that has been delivered.
    bool is_outlined;  // Nodes whose runs are counted by their graph's launches.
    uint8_t obstacle;  // Of a graph's launches: the last enum obstacle that they gave.
    uint32_t graph;    // Of those too: its number in the catalog, or zero.
    uint64_t unrecorded;
    uint64_t count;
    uint64_t nodes; // Of that count, runs inside a graph.
    struct timings timed;
};

struct catalog {
    struct totals tables[TABLE_COUNT];
    struct total all_calls;
    struct totals threads; // The names of those that were sampled.
    struct buffer groups;
    struct map group_positions;
    struct graphs graphs;
    struct means carried; // From earlier segments, or from the rest of the trace that was cut.
    uint64_t operations, timed_operations, measured_ns; // Without graphs' nodes.
    uint64_t last_launch_ns;
    uint64_t dropped_events;
    struct own_cost cost;
    struct buffer functions; // For each row of the calls, its entry in the table of functions.
};

// What puts a call and its slice on the device into one group.
struct work_identity {
    enum group_kind kind;
    const char *name;
    uint64_t shape;
};

// The effect of the calls that queue slices of this category.
enum api_effect effect_of_category(const char *category);
// `effect` is among WORK_EFFECTS.
struct work_identity work_identify(enum api_effect effect, const char *kernel,
                                   const struct attributes *attributes);

struct total *catalog_work_row(struct catalog *catalog, struct work_identity identity);
// Returns the group's position.
uint32_t catalog_group_for(struct catalog *catalog, struct work_identity identity);
// One that is newer than this build's table has no effect.
const struct api_function *catalog_function(struct catalog *catalog, uint32_t row);
void catalog_free(struct catalog *catalog);

static inline size_t catalog_group_count(const struct catalog *catalog)
{
    return BUFFER_COUNT(&catalog->groups, struct work_group);
}

static inline struct work_group *catalog_group(const struct catalog *catalog, size_t position)
{
    return &BUFFER_ITEMS(&catalog->groups, struct work_group)[position];
}

static inline struct total *catalog_row(const struct catalog *catalog, enum table table, size_t row)
{
    return totals_at(&catalog->tables[table], row);
}

static inline struct total *catalog_group_row(const struct catalog *catalog, size_t position)
{
    const struct work_group *group = catalog_group(catalog, position);
    return catalog_row(catalog, group->table, group->row);
}

// NULL unless the group is of the launches of a graph whose nodes are known.
static inline struct graph *catalog_graph_of(const struct catalog *catalog, size_t group)
{
    uint32_t number = catalog_group(catalog, group)->graph;
    return number ? &BUFFER_ITEMS(&catalog->graphs.each, struct graph)[number - 1] : NULL;
}

static inline bool is_collective(const char *kernel)
{
    return strncmp(kernel, "nccl", strlen("nccl")) == 0 || strstr(kernel, " nccl");
}
