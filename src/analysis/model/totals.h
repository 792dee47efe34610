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
    uint64_t unrecorded; // Outside a window, or in a segment that is gone.
    uint64_t captured;
    uint64_t unfinished;
    uint64_t bytes;
    uint64_t host_ns;
    uint64_t longest_ns;
    double host_squares; // Of the calls that have slices.
    uint64_t is_collective;

    // Time on the device. totals_add_sample() keeps the first four.
    uint64_t timed;
    uint64_t measured_ns;
    uint64_t longest_device_ns;
    double device_squares;
    uint64_t unguessed; // Untimed, in a process that timed nothing of this name.
    uint64_t untimed;   // Not zero if `device_ns` is an estimate.
    uint64_t in_graphs;
    uint64_t operations; // Inside a range.
    double device_ns;
    double error_ns;
    double variance;
    uint64_t median_ns;
    uint64_t p99_ns;
};

struct totals {
    struct buffer rows;
    struct map positions;
    struct map samples; // A histogram for each row: (row, bucket) to count.
    size_t name_bytes;
    uint32_t recent[256]; // Rows by the address of their name, which is quicker than its hash.
};

// Some calls of one name.
struct call_counts {
    uint64_t count, errors, folded, dropped, unrecorded, unfinished, host_ns;
};

static inline void total_count_calls(struct total *row, const struct call_counts *calls)
{
    row->count += calls->count;
    row->errors += calls->errors;
    row->folded += calls->folded;
    row->dropped += calls->dropped;
    row->unrecorded += calls->unrecorded;
    row->unfinished += calls->unfinished;
    row->host_ns += calls->host_ns;
    if (!calls->unrecorded) {
        row->longest_ns = max_u64(row->longest_ns, calls->host_ns);
        row->host_squares += (double)calls->host_ns * (double)calls->host_ns;
    }
}

// Everything but the names and the histogram.
void total_add(struct total *row, const struct total *more);

// NULL if memory runs out, or the names pass 512 MiB. The row moves when another is added.
struct total *totals_row(struct totals *totals, const char *name, const char *detail);
const struct total *totals_find(const struct totals *totals, const char *name, const char *detail);
bool totals_add_sample(struct totals *totals, struct total *row, uint64_t device_ns);
// An entry of another table's `samples`, whose rows are in the same places. False if it is bad.
bool totals_add_bucket(struct totals *totals, struct map_entry bucket);
// Adds every row, with its histogram. Neither may be sorted yet.
bool totals_add(struct totals *totals, const struct totals *more);
// Sets medians and 99th percentiles, to within 0.4%. Then it sorts, largest first: by device time,
// by host time, and by count. No row can be looked up afterwards.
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

// Safe for any value, which a damaged trace can make.
static inline uint64_t totals_whole(double value)
{
    return value > 0 ? (uint64_t)(value < 1e19 ? value + 0.5 : 1e19) : 0;
}

// False if its work ran and nothing like it was ever timed, which is not the same as no time.
static inline bool total_has_device_time(const struct total *row)
{
    return row->device_ns > 0 || !row->untimed;
}
