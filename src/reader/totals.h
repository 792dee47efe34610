// Rows of counters, found by name, in bounded memory. All zeros is an empty table.
#pragma once

#include "base/buffer.h"
#include "base/map.h"

enum matrix_kernel {
    NOT_MATRIX,
    MATRIX_TUNED, // A library's, on tensor cores.
    MATRIX_UNALIGNED,
    MATRIX_IN_FP32
};

// Each table uses the counters that make sense for it.
struct total {
    char *name;
    char *detail; // A second part of the key, or empty.
    uint64_t count;
    uint64_t errors;
    uint64_t expected; // Errors that every program makes as it starts or shuts down.
    uint64_t folded;
    uint64_t dropped;
    uint64_t unrecorded; // While recording was off, or in a segment that is gone.
    uint64_t captured;
    uint64_t unfinished;
    uint64_t bytes;
    uint64_t host_ns;
    uint64_t longest_ns;
    double host_squares; // Of the calls that have slices.
    // Of a call: when it last came, and when it last came with a launch still to follow.
    uint64_t last_ns, last_before_launch_ns;
    uint64_t steady_processes; // That still made it in their steady state.
    uint64_t is_collective;
    enum matrix_kernel matrix_kernel;
    uint64_t name_key;   // Of work: see format/means.h.
    uint64_t directions; // Of the timed copies: see reader/directions.h.

    // Time on the device. totals_add_sample() keeps the first four.
    uint64_t timed;
    uint64_t measured_ns;
    uint64_t longest_device_ns;
    double device_squares;
    uint64_t unguessed;                 // Untimed, in a process that timed nothing of this name.
    uint64_t untimed;                   // Not zero if `device_ns` is an estimate.
    uint64_t unbounded;                 // Untimed, with no timing of their shape to go by.
    uint64_t earlier_timed, earlier_ns; // In segments that are not read.
    uint64_t in_graphs;
    uint64_t operations; // Inside a range.
    double device_ns;
    double error_ns;
    double variance;
    uint64_t median_ns, p99_ns;
    uint64_t host_median_ns, host_p99_ns; // Of a range.
};

struct totals {
    struct buffer rows;
    struct map positions;
    struct map samples; // Histograms of the rows: (row, bucket) to count.
    size_t name_bytes;
    uint64_t shared_rows; // That stand for names past the limit.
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

// Past the limit, new names that differ only in their numbers share a row, and in the end all do.
// The row moves when another is added.
struct total *totals_row(struct totals *totals, const char *name, const char *detail);
const struct total *totals_find(const struct totals *totals, const char *name, const char *detail);
void totals_add_sample(struct totals *totals, struct total *row, uint64_t device_ns);
// For a row that has already counted it.
void totals_add_host_sample(struct totals *totals, const struct total *row, uint64_t host_ns);
// Appends a copy of a row from another table, as it is. False if its name is taken, or past the
// limit.
bool totals_restore_row(struct totals *totals, const struct total *row);
// An entry of another table's `samples`, whose rows are in the same places. False if it is bad.
bool totals_add_bucket(struct totals *totals, struct map_entry bucket);
// Its `samples` in order of their keys, as struct map_entry. Free it.
struct buffer totals_buckets(const struct totals *totals);
// Adds every row, with its histogram, and frees `more`. Neither may be sorted yet.
void totals_add(struct totals *totals, struct totals *more);
// Joins rows whose names differ only in a counter: at least `least_rows` of them, with a mean count
// of at most `most_count`. The numbers in a joined name read "#".
void totals_join_numbered(struct totals *totals, uint64_t least_rows, uint64_t most_count);
// Medians and 99th percentiles, to within 0.4%.
void totals_set_percentiles(struct totals *totals);
// Sets those, and sorts, largest first: by device time, by host time, and by count. No row can be
// looked up afterwards.
void totals_sort(struct totals *totals);
void totals_free(struct totals *totals);

// The same for names that differ only in their numbers.
uint64_t totals_key_of_pattern(const char *name);

static inline size_t totals_count(const struct totals *totals)
{
    return BUFFER_COUNT(&totals->rows, struct total);
}

static inline struct total *totals_at(const struct totals *totals, size_t position)
{
    return &BUFFER_ITEMS(&totals->rows, struct total)[position];
}

static inline uint32_t totals_position(const struct totals *totals, const struct total *row)
{
    return (uint32_t)(row - totals_at(totals, 0));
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
