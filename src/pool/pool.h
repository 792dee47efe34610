// The memory between the calling threads and the writer thread: one fixed region, with indexes in
// place of pointers, so that another process can read it after this one has died. Each thread has
// a queue, a chain of blocks that it takes from the pool and the writer gives back. Nothing here
// takes a lock. Past `queues`, memory must be provided for before its first use: see backing.h.
#pragma once

#include "base/os/backing.h"
#include "format/own_cost.h"
#include "pool/collective_log.h"
#include "pool/header.h"
#include "pool/memory_log.h"
#include "pool/record.h"

#include <stdatomic.h>

enum {
    QUEUE_COUNT = 4096,
    BLOCK_SIZE = 8192,
    // What may wait for the writer: 24 MiB, besides the block that each thread is filling.
    BACKLOG_BLOCKS = 3072,
    // A call that began may go over the backlog by one block, so that its end is not lost.
    BLOCK_COUNT = BACKLOG_BLOCKS + 2 * QUEUE_COUNT,
    DROP_TALLY_COUNT = 4096,
    DROP_SLOTS = DROP_TALLY_COUNT + API_FUNCTION_COUNT + 1,
    CACHE_LINE = 64,
    MAX_NAMED_FRAMES = 1 << 17,
    // A getter turns chatty after this many calls between two flushes, and stays so while it is
    // called this often.
    GETTER_CHATTY_CALLS = 256,
    GETTER_QUIET_CALLS = 32
};
#define CHECKPOINT_ROOM (20 * MIB)

// Counted from 1; zero is no block.
typedef uint32_t block_id;

struct block {
    _Atomic block_id next; // Once it is set, `used` is final.
    _Atomic uint32_t used;
    _Alignas(8) uint8_t records[BLOCK_SIZE - 8];
};

struct getter_tally {
    _Atomic uint64_t folded;
    _Atomic uint32_t recently_timed;
    _Atomic bool is_folding;
};

enum queue_state {
    QUEUE_FREE,
    QUEUE_CLAIMED,
    QUEUE_LIVE,
    QUEUE_ENDED
};

struct thread_name {
    char text[64];
};

struct queue {
    _Alignas(CACHE_LINE) _Atomic uint32_t state;
    _Atomic block_id first_block;
    _Atomic uint64_t begun_calls;
    // These point into the process, for the writer thread to find a blocked call's stack.
    struct {
        _Atomic uintptr_t pc, sp, fp;
    } caller; // Of the latest call.
    _Atomic(const void *) python_state;
    uint64_t pthread;
    int tid;         // Zero for one of cutrace's own threads, which gets no track.
    uint32_t serial; // Never reused, unlike a tid.
    uint64_t start_ticks;
    struct thread_name first_name;
    struct thread_name last_name; // Valid once the queue has ended.
    struct getter_tally getters[API_GETTER_COUNT];
};

// Calls that found no room are still counted, by function and name.
struct drop_tally {
    _Atomic uint64_t key;
    _Atomic uint64_t successes;
    _Atomic uint64_t errors;
};

// What the writer has found in symbol tables, which the recovering process may be unable to read.
struct function_names {
    _Atomic uint32_t count;
    struct {
        frame_id frame;
        name_id name;
    } each[MAX_NAMED_FRAMES];
};

struct pool {
    struct ring_header header;
    uint32_t backlog_blocks;
    _Alignas(CACHE_LINE) _Atomic uint64_t
        free_blocks; // A block_id, under a count that prevents ABA.
    _Atomic uint32_t touched_blocks;
    _Atomic uint32_t blocks_in_use;
    _Atomic uint32_t touched_queues;
    _Atomic uint32_t last_serial;
    _Atomic uint64_t dropped_calls;
    _Atomic uint64_t dropped_events; // Records other than calls.
    _Alignas(CACHE_LINE) _Atomic uint64_t spent_ns[COST_KINDS];
    struct drop_tally drops[DROP_SLOTS];
    struct queue queues[QUEUE_COUNT];
    struct function_names functions;
    struct memory_log memory;
    struct collective_log collectives;
    _Alignas(4096) struct block blocks[BLOCK_COUNT];
    _Alignas(4096) char checkpoints[2][CHECKPOINT_ROOM];
    char arena_mirror[ARENA_SIZE];
    char rest_of_last_unit[BACKING_UNIT];
};

// Differs between builds that cannot read each other's pools.
uint64_t pool_layout(void);
// For a copy: all zeros and private, or NULL.
struct pool *pool_create(void);
// Provides for the parts that are used from the start. False if the file has no room for them.
bool pool_provide_start(struct pool *pool);
// NULL if every queue is taken.
struct queue *pool_take_queue(struct pool *pool, int tid, struct thread_name name, uint64_t ticks);
bool pool_has_ended_queue(const struct pool *pool);
void pool_return_queue(struct queue *queue);
block_id pool_take_block(struct pool *pool, bool may_exceed_backlog);
void pool_return_block(struct pool *pool, block_id id);

struct dropped_call {
    enum api_id function;
    name_id name; // The kernel, or the symbol of an API_UNKNOWN.
    bool is_captured;
};

void pool_count_drop(struct pool *pool, struct dropped_call call, bool is_error);
struct dropped_call drop_tally_call(const struct drop_tally *tally);

static inline struct block *pool_block(struct pool *pool, block_id id)
{
    return &pool->blocks[id - 1];
}

// For a counter that only one thread raises: it needs no locked instruction.
#define OWNER_INCREMENT(counter)                                                                   \
    atomic_store_explicit(&(counter), atomic_load_explicit(&(counter), memory_order_relaxed) + 1,  \
                          memory_order_relaxed)
