#include "preload/sources/pools/pools.h"

#include "base/arena/notes.h"
#include "base/os/pages.h"
#include "format/schema.h"
#include "preload/budget/budget.h"
#include "preload/session/session.h"
#include "preload/sources/source.h"

#include <sched.h>

#define POST_PERIOD_NS (20 * NS_PER_MS)
enum {
    MOST_SAMPLED_BLOCKS = 1 << 20
};

HOT_DATA _Atomic(struct block_pool *) block_pools[POOL_OWNERS][MAX_DEVICES];
_Atomic uint8_t followed_filter[1 << FILTER_BITS];
_Alignas(4096) _Atomic uint64_t filter_summary[(1 << FILTER_BITS) / FILTER_GROUP / 64];

static _Atomic uint64_t used_devices[POOL_OWNERS];
static _Atomic uint64_t owning_run;

struct block_pool *pools_find(enum pool_owner owner, uint8_t device)
{
    struct block_pool *pool = atomic_load(&block_pools[owner][device]);
    if (pool || !(pool = pages_map_private(sizeof *pool, PROT_READ | PROT_WRITE)))
        return pool;
    pool->owner = owner;
    pool->device = device;
    atomic_store(&block_pools[owner][device], pool);
    return pool;
}

bool pools_are_followed(void)
{
    uint64_t run = atomic_load(&owning_run);
    return session_settings()->tensors != TENSORS_OFF && !session_is_untraced() &&
           (!run || run == recording.run_id);
}

enum choice pool_choose(struct block_pool *pool, uint64_t bytes, bool grew_the_pool)
{
    if (session_settings()->tensors == TENSORS_ON)
        return CHOSEN;
    pool->sampler.has_no_free_blocks |= budget_is_serving();
    // A step of JAX hands out hundreds of arrays in one call, and has few operations to pay for
    // them.
    pool->sampler.is_thin = pool->owner == POOL_OF_JAX || atomic_load(&recording.coarse_ticks);
    enum choice choice = sampler_choose(&pool->sampler, bytes, grew_the_pool);
    return pool->followed_blocks < MOST_SAMPLED_BLOCKS ? choice : NOT_CHOSEN;
}

void pool_pay(struct block_pool *pool, enum choice choice, uint64_t start_ns)
{
    if (choice == CHOSEN_BY_BYTES)
        budget_pay(COST_OF_MEMORY, clock_now_ns() - start_ns);
    else if (choice == CHOSEN_BY_ALERT)
        budget_charge_apart(COST_OF_MEMORY, &pool->sampler.alerts, start_ns);
    else if (start_ns)
        budget_record(COST_OF_MEMORY, clock_now_ns() - start_ns);
}

void pools_give_up(enum pool_owner owner)
{
    static atomic_flag has_said[POOL_OWNERS];
    if (!atomic_flag_test_and_set(&has_said[owner]))
        notes_post(&(struct note){
            NOTE_UNKNOWN_POOL, {{"framework", .text = owner == POOL_OF_JAX ? "JAX" : "PyTorch"}}});
}

static site_id site_of_rest(const struct block_pool *pool)
{
    frame_id remark =
        frame_add_remark(pool->owner == POOL_OF_JAX ? "(not sampled, in JAX's pool)"
                                                    : "(not sampled, in PyTorch's cache)");
    stack_id stack = remark ? intern(&remark, sizeof remark, STACKS_ARENA_LIMIT) : 0;
    return accounts_site(&ledger.accounts, (struct site_key){stack, CALL_OF_REST, KIND_tensor,
                                                             .device = pool->device});
}

// JAX may hand an array out before its pool has counted it.
static void post_rest(struct block_pool *pool, uint64_t in_use)
{
    uint64_t rest = in_use - min_u64(in_use, pool->followed_bytes), posted = pool->posted_bytes;
    if (rest == posted)
        return;
    pool->rest_site = pool->rest_site ?: site_of_rest(pool);
    pool->posted_bytes = rest;
    accounts_post(
        &ledger.accounts, pool->rest_site, rest > posted ? CHANGE_MADE : pool->rest_change,
        rest > posted ? rest - posted : posted - rest, rest > posted ? 0 : ledger.accounts.time_ns);
}

// No followed block has come or gone since the last post, so these are the total's true extremes.
static void post_totals(struct block_pool *pool)
{
    uint64_t in_use = atomic_load(&pool->in_use);
    if (atomic_load(&pool->low) == in_use && atomic_load(&pool->high) == in_use) {
        post_rest(pool, in_use);
        return;
    }
    uint64_t low = atomic_exchange(&pool->low, in_use), high = atomic_exchange(&pool->high, in_use);
    post_rest(pool, low);
    post_rest(pool, high);
    post_rest(pool, in_use);
}

void pool_begin_change(struct block_pool *pool)
{
    if (pool->rest_change) {
        post_totals(pool);
    } else {
        atomic_store(&owning_run, recording.run_id);
        atomic_fetch_or(&used_devices[pool->owner], UINT64_C(1) << pool->device);
    }
    pool->rest_change = ledger_change_of_free();
    accounts_hold_time(&ledger.accounts, true);
}

void pool_end_change(struct block_pool *pool, uint64_t in_use)
{
    atomic_store_explicit(&pool->low, in_use, memory_order_relaxed);
    atomic_store_explicit(&pool->high, in_use, memory_order_relaxed);
    pool_set_total(pool, in_use);
    post_rest(pool, in_use);
    accounts_hold_time(&ledger.accounts, false);
}

void pool_make_room(struct block_pool *pool, uint64_t in_use, uint64_t bytes)
{
    post_rest(pool,
              min_u64(in_use - min_u64(in_use, bytes), pool->followed_bytes + pool->posted_bytes));
}

// Each of PyTorch's frees then takes the long way, and a filter would only miss the cache.
static bool follows_all(const struct block_pool *pool)
{
    return pool->owner == POOL_OF_TORCH && session_settings()->tensors == TENSORS_ON;
}

static void set_bit(_Atomic uint64_t *words, size_t bit, bool is_set)
{
    uint64_t others = atomic_load(&words[bit / 64]) & ~(UINT64_C(1) << bit % 64);
    atomic_store_explicit(&words[bit / 64], others | (uint64_t)is_set << bit % 64,
                          memory_order_relaxed);
}

static void count_in_filter(uint64_t key, int change)
{
    size_t place = filter_place_of(key), group = place / FILTER_GROUP;
    uint8_t count = atomic_load(&followed_filter[place]), any = 0;
    if (count < UINT8_MAX)
        atomic_store_explicit(&followed_filter[place], (uint8_t)(count + change),
                              memory_order_relaxed);
    for (size_t i = 0; i < FILTER_GROUP; i++)
        any |= atomic_load(&followed_filter[group * FILTER_GROUP + i]);
    set_bit(filter_summary, group, any);
}

// `change` is 1 or -1.
static void count_block(struct block_pool *pool, uint64_t key, uint64_t bytes, int change)
{
    pool->followed_bytes += (uint64_t)change * bytes;
    pool->followed_blocks += (uint64_t)change;
    if (follows_all(pool))
        return;
    count_in_filter(key, change);
    size_t class = size_class_of(bytes), hint = hint_of(key);
    uint8_t *hints = &pool->hint_counts[class][hint];
    *hints = *hints < UINT8_MAX ? (uint8_t)(*hints + change) : *hints;
    set_bit(pool->sampler.classes[class].hints, hint, *hints);
}

void pool_unfollow(struct block_pool *pool, uint64_t key)
{
    object_id id = follows_all(pool) || pools_may_follow(key) ? ledger_find(KIND_tensor, key) : 0;
    if (!id)
        return;
    count_block(pool, key, ledger_at(id)->bytes, -1);
    ledger_settle(id, pool->rest_change, 0);
}

void pool_follow(struct block_pool *pool, uint64_t key, uint64_t bytes, stack_id stack)
{
    pool_unfollow(pool, key);
    struct object block = {key, .bytes = bytes, .kind = KIND_tensor, .device = pool->device};
    if (ledger_add(block, stack, NO_CALL))
        count_block(pool, key, bytes, 1);
}

void pool_report_lack(struct block_pool *pool, stack_id stack, uint64_t bytes,
                      uint64_t largest_free)
{
    pool_begin_change(pool);
    ledger_report((struct site_key){stack, NO_CALL, KIND_out_of_memory, .device = pool->device},
                  bytes, largest_free);
    pool_end_change(pool, atomic_load(&pool->in_use));
}

void pools_mark_cache(site_id site)
{
    if (site && !atomic_exchange(&ledger.accounts.log->sites[site].is_cache, true))
        accounts_remark(&ledger.accounts,
                        (struct log_entry){.subject = site, .kind = ENTRY_SITE_CHANGED});
}

static bool has_news(const struct block_pool *pool)
{
    uint64_t in_use = atomic_load(&pool->in_use);
    return atomic_load(&pool->low) != in_use || atomic_load(&pool->high) != in_use;
}

// It gives way to a thread that holds the lock, which may be this one, under a signal handler.
static bool try_to_post(void)
{
    bool has_posted = true;
    for (size_t owner = 0; owner < POOL_OWNERS && pools_are_followed(); owner++) {
        for (uint64_t left = atomic_load(&used_devices[owner]); left; left &= left - 1) {
            struct block_pool *pool = block_pools[owner][__builtin_ctzll(left)];
            if (has_news(pool) && (has_posted &= ledger_try_lock())) {
                post_totals(pool);
                ledger_unlock();
            }
        }
    }
    return has_posted;
}

static void flush(void)
{
    enum {
        TRIES = 1000
    };
    for (size_t tries = 0; tries < TRIES && !try_to_post(); tries++)
        sched_yield();
}

static uint64_t after_sweep(struct encoder *encoder)
{
    (void)encoder;
    static uint64_t due_ns;
    uint64_t now_ns = clock_now_ns();
    if (now_ns >= due_ns && try_to_post())
        due_ns = now_ns + POST_PERIOD_NS;
    return UINT64_MAX;
}

const struct source pools_source = {.after_sweep = after_sweep, .flush = flush};
