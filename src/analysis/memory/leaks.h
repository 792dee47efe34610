// The pass that groups the ledgers of any number of processes by stack. Start with all zeros, and
// set `replay.view`.
#pragma once

#include "analysis/memory/replay.h"
#include "analysis/stacks/owners.h"
#include "reader/process.h"

struct leak {
    const struct stack *stack;
    enum memory_kind kind;
    const char *call;
    struct owner owner;
    struct selection amount;
    uint64_t devices;         // A bit for each.
    bool is_kept;             // On purpose, by a library or a pool.
    bool is_pooled;           // A pool took it for the program's own arrays.
    bool is_cache;            // Those arrays are listed themselves.
    bool is_rest;             // All that was not sampled.
    uint64_t unsampled_bytes; // Of its pools. It may hold up to this much more.
    bool is_growing;
    const char *suppressed_by;
};

struct rising {
    struct leak leak; // `amount` is not set.
    size_t process;
    unsigned device;
    struct growth growth;
    // The rate is an estimate if these differ.
    double least_per_second, most_per_second;
    double per_step;      // Zero if there are no steps.
    uint64_t block_bytes; // The mean. Zero for what has no count.
};

enum lack_case {
    LACK_PEAK,
    LACK_GROWTH,
    LACK_FRAGMENTATION,
    LACK_LIMIT,
    LACK_OUTSIDE,
    LACK_IDLE_POOL,
    LACK_CASES
};

struct pinning_line {
    const struct stack *stack;
    uint64_t free_bytes, own_bytes;
};

// Why memory ran out.
struct lack {
    enum lack_case why;
    bool is_limited;     // The driver had room, and was not asked.
    bool is_retry;       // Of a pool, which then reported it itself.
    struct rising cause; // For LACK_GROWTH.
    uint64_t grown_bytes;
    size_t pin_count;
    struct pinning_line pins[MAX_PINS];
};

struct incident {
    struct leak leak; // `amount.all.count` is how often it happened.
    size_t process;
    unsigned device;
    struct occurrence latest;
    struct leak allocation; // No stack if it is unknown.
    const struct stack *first_free;
    bool was_torn_down;
    struct buffer holders; // Of struct leak, largest first.
    struct lack lack;
};

struct memory_jump {
    uint64_t time_ns;
    unsigned device;
    int64_t bytes;
    const char *cause;
};

static inline uint64_t jump_size(const struct memory_jump *jump)
{
    return jump->bytes < 0 ? -(uint64_t)jump->bytes : (uint64_t)jump->bytes;
}

struct device_memory {
    unsigned device;
    struct memory_usage usage;
    uint64_t cache_bytes, tensor_bytes, unsampled_bytes;
    bool has_cache;
    enum framework framework; // Whose cache it is.
    double bytes_per_second;
    double seconds_until_full; // Negative if it is not filling up, or its size is unknown.
};

// Such as "context" or "exit". NULL if it was still live when the trace ended.
const char *leak_released_by(const struct leak *leak);

enum {
    MAX_JUMPS = 32
};

struct process_memory {
    struct process_facts facts;
    struct level allocations, tensors;
    struct buffer devices;
    struct memory_jump jumps[MAX_JUMPS]; // The largest, in order of time.
    size_t jump_count;
    const char *unknown_python, *unknown_pool;
    double step_seconds; // With its share of the pauses. Zero if there are no steps.
};

struct leaks {
    struct replay replay;
    struct stacks *stacks;
    struct buffer processes, rows, risings, incidents;
    struct map row_positions;
    uint64_t folded_changes, lost_objects;
};

struct leak_totals {
    struct tally leaked;   // All memory, counted once.
    struct tally kept;     // The part of it that libraries and pools keep.
    uint64_t pooled_bytes; // The part of that which is for the program's own arrays.
    uint64_t suppressed_bytes;
    uint64_t handles; // That are not kept.
    uint64_t tensor_bytes, growing_tensor_bytes;
    uint64_t bad_frees, lacks, risings;
};

void leaks_add_passes(struct leaks *leaks, struct analysis *analysis);
// After the last trace. It sorts, largest first.
void leaks_finish(struct leaks *leaks);
struct leak_totals leaks_add_up(const struct leaks *leaks);
// More processes may follow.
void leaks_free(struct leaks *leaks);

static inline const char *pool_name(enum framework framework)
{
    return framework == FRAMEWORK_JAX ? "JAX's pool" : "PyTorch's cache";
}

static inline bool rising_is_estimate(const struct rising *rising)
{
    return rising->most_per_second > rising->least_per_second;
}

// leaks_groups.c. NCCL and NVSHMEM have pools too, but for themselves.
bool leak_is_of_array_pool(const struct leak *leak);
// Adds the replayed process's rows, growth and errors.
void leaks_group_process(struct leaks *leaks, struct process_memory *process);
