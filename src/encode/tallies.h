// Running totals of the whole run, whether or not its calls were recorded or their files remain.
// Owned by the writer thread.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "pool/pool.h"

enum {
    MAX_TALLIES = 1 << 15,
    // Timed work is tallied under this plus its enum work_kind.
    TALLY_OF_WORK = API_FUNCTION_COUNT + 1
};

struct call_sums {
    uint64_t count, errors, total_ns;
};

struct tally_key {
    name_id name; // The kernel, the graph_launch, or the symbol of an API_UNKNOWN.
    uint16_t function;
    uint8_t is_captured;
    uint8_t device; // Of timed work.
    stack_id stack; // Timed work that has one is tallied under it too, for `cutrace top`.
};

static inline bool tally_is_of_graph(struct tally_key key)
{
    return key.function < API_FUNCTION_COUNT &&
           api_functions[key.function].effect == API_ENQUEUES_GRAPH;
}

struct call_tally {
    struct tally_key key;
    struct call_sums all;
    uint64_t folded, dropped;
    struct call_sums unreported; // Unrecorded calls that the file does not know of yet.
};

struct tallies {
    struct buffer rows;
    struct map positions;
    struct call_tally spare; // For when memory runs out.
};

// When the table is nearly full, new names share their function's row.
struct call_tally *tallies_row(struct tallies *tallies, struct tally_key key);

static inline void sums_add(struct call_sums *sums, struct call_sums more)
{
    *sums = (struct call_sums){sums->count + more.count, sums->errors + more.errors,
                               sums->total_ns + more.total_ns};
}
