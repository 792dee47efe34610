// What is live inside a framework's pool on one device. The blocks that are followed are in the
// ledger. The rest of the pool's own total goes to one site, so that the two add up to it.
#pragma once

#include "preload/ledger/ledger.h"
#include "preload/sources/pools/sampler.h"

enum pool_owner {
    POOL_OF_TORCH,
    POOL_OF_JAX,
    POOL_OWNERS
};

struct block_pool {
    // One thread at a time sets these without the ledger's lock. The extremes are since the last
    // post, which any thread makes.
    _Atomic uint64_t in_use, low, high;
    uint64_t reserved;
    struct sampler sampler;

    // Under the ledger's lock.
    uint64_t followed_bytes, followed_blocks, posted_bytes;
    site_id rest_site;
    enum change rest_change; // What a fall of the rest counts as.
    enum pool_owner owner;
    uint8_t device;
    uint8_t hint_counts[SIZE_CLASSES][HINT_BITS];
};

enum {
    FILTER_BITS = 18,
    FILTER_GROUP = 8
};

// Each is NULL until its first use.
extern HIDDEN _Atomic(struct block_pool *) block_pools[POOL_OWNERS][MAX_DEVICES];
// How many followed blocks have each hash. Here and in `hint_counts`, a count that has reached the
// top stays there.
extern HIDDEN _Atomic uint8_t followed_filter[1 << FILTER_BITS];
// A bit for each group of those counts that is not all zeros. It fills one page, where the filter
// is too large to stay in any cache.
extern HIDDEN _Atomic uint64_t filter_summary[(1 << FILTER_BITS) / FILTER_GROUP / 64];

static ALWAYS_INLINE size_t filter_place_of(uint64_t key)
{
    return key * GOLDEN_RATIO >> (64 - FILTER_BITS);
}

static ALWAYS_INLINE bool pools_may_follow(uint64_t key)
{
    size_t place = filter_place_of(key), group = place / FILTER_GROUP;
    uint64_t word = atomic_load_explicit(&filter_summary[group / 64], memory_order_relaxed);
    return UNLIKELY(word >> group % 64 & 1) &&
           atomic_load_explicit(&followed_filter[place], memory_order_relaxed);
}

static ALWAYS_INLINE size_t hint_of(uint64_t key)
{
    return key * GOLDEN_RATIO >> 32 & (HINT_BITS - 1);
}

// The same, but it mostly reads only a line that the free needs anyway.
static ALWAYS_INLINE bool pool_may_follow(const struct block_pool *pool, uint64_t key,
                                          uint64_t bytes)
{
    const _Atomic uint64_t *hints = pool->sampler.classes[size_class_of(bytes)].hints;
    uint64_t word = atomic_load_explicit(&hints[hint_of(key) / 64], memory_order_relaxed);
    return UNLIKELY(word >> hint_of(key) % 64 & 1) && pools_may_follow(key);
}

static ALWAYS_INLINE void pool_set_total(struct block_pool *pool, uint64_t in_use)
{
    atomic_store_explicit(&pool->in_use, in_use, memory_order_relaxed);
    if (in_use < atomic_load_explicit(&pool->low, memory_order_relaxed))
        atomic_store_explicit(&pool->low, in_use, memory_order_relaxed);
    if (in_use > atomic_load_explicit(&pool->high, memory_order_relaxed))
        atomic_store_explicit(&pool->high, in_use, memory_order_relaxed);
    sampler_see_total(&pool->sampler, in_use);
}

// False with CUTRACE_TENSORS=off, and in a child that has inherited a pool.
bool pools_are_followed(void);
// NULL if memory ran out. One thread at a time may ask for any one pool.
struct block_pool *pools_find(enum pool_owner owner, uint8_t device);
// Every choice is CHOSEN with CUTRACE_TENSORS=on.
enum choice pool_choose(struct block_pool *pool, uint64_t bytes, bool grew_the_pool);
// For a block that was chosen, with the time at which the work for it began, or zero.
void pool_pay(struct block_pool *pool, enum choice choice, uint64_t start_ns);
// Says in the trace that the framework is not as cutrace knows it.
void pools_give_up(enum pool_owner owner);

// The rest expect the ledger's lock. A pool's followed blocks change only between these two,
// and all in the same instant.
void pool_begin_change(struct block_pool *pool);
void pool_end_change(struct block_pool *pool, uint64_t in_use);
// Before a block is followed that the pool has counted already.
void pool_make_room(struct block_pool *pool, uint64_t in_use, uint64_t bytes);
void pool_follow(struct block_pool *pool, uint64_t key, uint64_t bytes, stack_id stack);
// Does nothing for a block that is not followed.
void pool_unfollow(struct block_pool *pool, uint64_t key);
// `largest_free` is one more than the largest free block, or zero if that is unknown.
void pool_report_lack(struct block_pool *pool, stack_id stack, uint64_t bytes,
                      uint64_t largest_free);
// The pool carves its blocks out of what this site allocates.
void pools_mark_cache(site_id site);
