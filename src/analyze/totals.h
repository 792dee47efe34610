// Rows of counters, found by name. All zeros is an empty table.
#pragma once

#include "base/buffer.h"
#include "base/map.h"

// Each table uses the counters that make sense for it.
struct total {
    char *name;
    char *detail; // A second part of the key, or empty.
    uint64_t count;
    uint64_t errors;
    uint64_t folded;
    uint64_t dropped;
    uint64_t captured;
    uint64_t unfinished;
    uint64_t bytes;
    uint64_t host_ns;
    uint64_t longest_ns;
};

struct totals {
    struct buffer rows;
    struct map positions;
    size_t name_bytes;
};

// NULL if memory runs out, or the names pass 512 MiB. The row moves when another is added.
struct total *totals_row(struct totals *totals, const char *name, const char *detail);
// Largest first, by time, then by count. No row can be looked up afterwards.
void totals_sort(struct totals *totals);
void totals_free(struct totals *totals);

static inline size_t totals_count(const struct totals *totals)
{
    return BUFFER_COUNT(&totals->rows, struct total);
}

static inline struct total *totals_at(const struct totals *totals, size_t position)
{
    return &BUFFER_ITEMS(&totals->rows, struct total)[position];
}
