#include "preload/sources/torch/tensors.h"

#include "preload/session/session.h"
#include "preload/sources/backward/backward.h"
#include "preload/sources/memory/usage.h"
#include "preload/sources/pools/pins.h"

static _Atomic bool is_unknown_version;

// If the cache has grown, that was this thread's last allocation. A cache that was emptied may
// grow again to less than it had, but then a block starts where the new segment does.
static void notice_growth(uint64_t address, bool has_changed_size)
{
    object_id segment = ledger_find(KIND_device, address);
    if (segment)
        pools_mark_cache(ledger_at(segment)->site);
    else if (has_changed_size && allocations_last_site &&
             ledger.accounts.log->sites[allocations_last_site].key.kind == KIND_virtual)
        pools_mark_cache(allocations_last_site);
}

static struct block_pool *tensors_pool(uint64_t word)
{
    uint8_t device = tensors_device(word);
    return device < MAX_DEVICES ? pools_find(POOL_OF_TORCH, device) : NULL;
}

static stack_id stack_of_block(struct observed_call *observed)
{
    return backward_extend_with_its_call(observed_stack(observed));
}

void tensors_after_report(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    struct block_pool *pool = tensors_pool(words[4]);
    uint64_t address = words[0], bytes = words[1], in_use = words[2], reserved = words[3];
    if (!pool)
        return;
    bool is_made = (int64_t)bytes > 0, is_sampled = session_settings()->tensors == TENSORS_AUTO;
    enum choice choice = is_made ? pool_choose(pool, bytes, reserved > pool->reserved) : NOT_CHOSEN;
    uint64_t start_ns = choice && is_sampled ? clock_now_ns() : 0;
    stack_id stack = choice ? stack_of_block(observed) : 0;
    ledger_lock();
    pool_begin_change(pool);
    if (is_made) {
        notice_growth(address, reserved != pool->reserved);
    } else {
        sampler_see_free(&pool->sampler, -bytes);
        pool_unfollow(pool, address);
    }
    if (choice)
        pool_follow(pool, address, bytes, stack);
    bool is_odd = is_sampled && (pool->followed_bytes > in_use || in_use > reserved);
    pool_end_change(pool, is_sampled && !is_odd ? in_use : pool->followed_bytes);
    ledger_unlock();
    pool->reserved = reserved;
    allocations_last_site = 0;
    pool_pay(pool, choice, start_ns);
    if (is_odd) {
        is_unknown_version = true;
        pools_give_up(POOL_OF_TORCH);
    }
}

bool tensors_are_given_up(void)
{
    return is_unknown_version;
}

void tensors_after_lack(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    struct block_pool *pool = tensors_pool(words[3]);
    if (!pool)
        return;
    stack_id stack = stack_of_block(observed);
    usage_read_now();
    uint64_t largest_free = pins_report(pool->device);
    ledger_lock();
    pool_report_lack(pool, stack, words[0], largest_free);
    ledger_unlock();
}
