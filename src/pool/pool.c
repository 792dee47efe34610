#include "pool/pool.h"

#include "base/map.h"

#include <string.h>
#include <sys/mman.h>

enum {
    DROP_PROBES = 32,
    KEY_FUNCTION_SHIFT = 32
};
#define KEY_IS_CAPTURED (UINT64_C(1) << 62)
#define KEY_IS_TAKEN (UINT64_C(1) << 63)

_Static_assert(sizeof(struct pool) <= BACKING_MAX, "backing.c needs more units");

uint64_t pool_layout(void)
{
    const uint64_t facts[] = {RING_VERSION,
                              sizeof(struct pool),
                              offsetof(struct pool, queues),
                              offsetof(struct pool, memory.sites),
                              API_FUNCTION_COUNT,
                              (uint64_t)api_table_version,
                              hash_text(CUTRACE_VERSION, strlen(CUTRACE_VERSION))};
    return hash_text((const char *)facts, sizeof facts);
}

struct pool *pool_create(void)
{
    struct pool *pool = mmap(NULL, sizeof *pool, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pool == MAP_FAILED)
        return NULL;
    // Huge pages would make the mostly untouched region resident.
    madvise(pool, sizeof *pool, MADV_NOHUGEPAGE);
    pool->backlog_blocks = BACKLOG_BLOCKS;
    return pool;
}

bool pool_provide_start(struct pool *pool)
{
    return backing_provide(pool, offsetof(struct pool, queues)) &&
           backing_provide(&pool->functions, sizeof pool->functions.count) &&
           backing_provide(&pool->memory, offsetof(struct memory_log, ring)) &&
           backing_provide(&pool->collectives, offsetof(struct collective_log, communicators));
}

struct queue *pool_take_queue(struct pool *pool, int tid, struct thread_name name, uint64_t ticks)
{
    for (uint32_t i = 0; i < QUEUE_COUNT; i++) {
        struct queue *queue = &pool->queues[i];
        backing_provide(queue, sizeof *queue);
        uint32_t state = atomic_load(&queue->state);
        if (state != QUEUE_FREE ||
            !atomic_compare_exchange_strong(&queue->state, &state, QUEUE_CLAIMED))
            continue;
        queue->tid = tid;
        queue->serial = ++pool->last_serial;
        queue->first_name = name;
        queue->start_ticks = ticks;
        atomic_store(&queue->state, QUEUE_LIVE);
        for (uint32_t touched = atomic_load(&pool->touched_queues); touched <= i;)
            atomic_compare_exchange_weak(&pool->touched_queues, &touched, i + 1);
        return queue;
    }
    return NULL;
}

bool pool_has_ended_queue(const struct pool *pool)
{
    for (uint32_t i = 0; i < atomic_load(&pool->touched_queues); i++)
        if (atomic_load(&pool->queues[i].state) == QUEUE_ENDED)
            return true;
    return false;
}

void pool_return_queue(struct queue *queue)
{
    atomic_store(&queue->first_block, 0);
    atomic_store(&queue->begun_calls, 0);
    memset(queue->getters, 0, sizeof queue->getters);
    atomic_store(&queue->state, QUEUE_FREE);
}

static uint64_t next_head(uint64_t head, block_id top)
{
    return ((head >> 32) + 1) << 32 | top;
}

static block_id pop_free_block(struct pool *pool)
{
    uint64_t head = atomic_load(&pool->free_blocks);
    while ((block_id)head) {
        block_id below = atomic_load(&pool_block(pool, (block_id)head)->next);
        if (atomic_compare_exchange_weak(&pool->free_blocks, &head, next_head(head, below)))
            break;
    }
    return (block_id)head;
}

static block_id touch_new_block(struct pool *pool, uint32_t limit)
{
    uint32_t touched = atomic_load(&pool->touched_blocks);
    while (touched < limit)
        if (atomic_compare_exchange_weak(&pool->touched_blocks, &touched, touched + 1)) {
            backing_provide(&pool->blocks[touched], sizeof *pool->blocks);
            return touched + 1;
        }
    return 0;
}

block_id pool_take_block(struct pool *pool, bool may_exceed_backlog)
{
    uint32_t limit = pool->backlog_blocks + atomic_load(&pool->touched_queues);
    if (!may_exceed_backlog && atomic_load(&pool->blocks_in_use) >= limit)
        return 0;
    block_id id = pop_free_block(pool) ?: touch_new_block(pool, BLOCK_COUNT);
    if (id) {
        atomic_fetch_add(&pool->blocks_in_use, 1);
        atomic_store_explicit(&pool_block(pool, id)->next, 0, memory_order_relaxed);
        atomic_store_explicit(&pool_block(pool, id)->used, 0, memory_order_relaxed);
    }
    return id;
}

void pool_return_block(struct pool *pool, block_id id)
{
    uint64_t head = atomic_load(&pool->free_blocks);
    do
        atomic_store(&pool_block(pool, id)->next, (block_id)head);
    while (!atomic_compare_exchange_weak(&pool->free_blocks, &head, next_head(head, id)));
    atomic_fetch_sub(&pool->blocks_in_use, 1);
}

static uint64_t drop_key(struct dropped_call call)
{
    return KEY_IS_TAKEN | (call.is_captured ? KEY_IS_CAPTURED : 0) |
           (uint64_t)call.function << KEY_FUNCTION_SHIFT | call.name;
}

struct dropped_call drop_tally_call(const struct drop_tally *tally)
{
    uint64_t key = atomic_load(&tally->key);
    return (struct dropped_call){(uint16_t)(key >> KEY_FUNCTION_SHIFT), (name_id)key,
                                 (key & KEY_IS_CAPTURED) != 0};
}

static struct drop_tally *find_tally(struct pool *pool, struct dropped_call call)
{
    uint64_t key = drop_key(call);
    for (uint64_t probe = 0; probe < DROP_PROBES; probe++) {
        struct drop_tally *tally = &pool->drops[(hash_integer(key) + probe) % DROP_TALLY_COUNT];
        uint64_t held = atomic_load(&tally->key);
        if ((!held && atomic_compare_exchange_strong(&tally->key, &held, key)) || held == key)
            return tally;
    }
    // No slot is free for this name, so the call is counted under its function alone.
    struct drop_tally *nameless = &pool->drops[DROP_TALLY_COUNT + call.function];
    atomic_store(&nameless->key, drop_key((struct dropped_call){.function = call.function}));
    return nameless;
}

void pool_count_drop(struct pool *pool, struct dropped_call call, bool is_error)
{
    struct drop_tally *tally = find_tally(pool, call);
    atomic_fetch_add(is_error ? &tally->errors : &tally->successes, 1);
    atomic_fetch_add(&pool->dropped_calls, 1);
}
