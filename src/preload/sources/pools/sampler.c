#include "preload/sources/pools/sampler.h"

#include "base/map.h"

enum {
    FREE_BLOCKS = 10000,
    SAMPLED_ONE_IN = 256,
    THINLY_ONE_IN = 1024,
    // A round grows with the run, so that it soon holds whole steps.
    SHORTEST_ROUND = 1 << 11,
    LONGEST_ROUND = 1 << 17,
    ROUNDS_IN_RUN = 32,
    RISES_IN_A_ROW = 2,
    WATCHED_ROUNDS = 3,
    CLOSER_ONE_IN = 8,
    ALERT_BLOCKS = 4096
};
#define LARGE_BLOCK MIB

static bool is_watched(const struct sampler *sampler, size_t class)
{
    return sampler->closer_looks_left &&
           sampler->rounds < sampler->histories[class].watched_until_round;
}

static void set_gates(struct sampler *sampler)
{
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        uint64_t least_large = sampler->alert_end ? 0 : sampler->histories[i].largest;
        sampler->classes[i].gate =
            is_watched(sampler, i) ? 0 : max_u64(least_large, LARGE_BLOCK - 1);
    }
}

// Above each of the last few, so that a floor which only wavers seldom counts.
static bool total_keeps_rising(struct sampler *sampler)
{
    bool has_risen = true;
    for (size_t i = 0; i < REMEMBERED_ROUNDS; i++)
        has_risen &= sampler->floor > sampler->floors[i];
    sampler->floors[sampler->rounds % REMEMBERED_ROUNDS] = sampler->floor;
    sampler->floor = UINT64_MAX;
    sampler->rises = has_risen ? sampler->rises + 1 : 0;
    return sampler->rises >= RISES_IN_A_ROW;
}

// A block that is replaced by ever larger ones moves on to the next class.
static void watch_rising_classes(struct sampler *sampler)
{
    uint64_t until = sampler->rounds + WATCHED_ROUNDS;
    bool has_any = false;
    for (size_t i = 0; i + 1 < SIZE_CLASSES; i++) {
        struct class_history *history = &sampler->histories[i];
        if (sampler->classes[i].floor > history->floor)
            history[0].watched_until_round = history[1].watched_until_round = until;
        has_any |= history->watched_until_round > sampler->rounds;
    }
    for (size_t i = 0; i < SIZE_CLASSES && !has_any; i++)
        sampler->histories[i].watched_until_round = sampler->rounds + 1;
}

static void start_round(struct sampler *sampler)
{
    uint64_t blocks =
        min_u64(max_u64(sampler->made / ROUNDS_IN_RUN, SHORTEST_ROUND), LONGEST_ROUND);
    sampler->rounds++;
    if (total_keeps_rising(sampler))
        watch_rising_classes(sampler);
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        sampler->histories[i].floor = sampler->classes[i].floor;
        sampler->classes[i].floor = sampler->classes[i].live;
    }
    sampler->period = sampler->made_bytes / max_u64(sampler->made - sampler->round_start, 1) *
                      (sampler->is_thin ? THINLY_ONE_IN : SAMPLED_ONE_IN);
    sampler->bytes_left = min_u64(sampler->bytes_left, 2 * sampler->period);
    sampler->made_bytes = 0;
    sampler->round_start = sampler->made;
    sampler->round_end = sampler->made + blocks;
    sampler->closer_looks_left = blocks / CLOSER_ONE_IN;
    set_gates(sampler);
}

// A size that was never seen, or a pool that grows, may be the start of a new peak.
static bool is_on_alert(struct sampler *sampler, bool is_unusual)
{
    bool was_on_alert = sampler->alert_end;
    if (is_unusual)
        sampler->alert_end = sampler->made + ALERT_BLOCKS;
    if (sampler->alert_end && (sampler->made > sampler->alert_end ||
                               allowance_is_spent(&sampler->alerts, clock_now_ns())))
        sampler->alert_end = 0;
    if (is_unusual || was_on_alert != (sampler->alert_end != 0))
        set_gates(sampler);
    return sampler->alert_end;
}

// The distances are random, so that they keep in step with no loop.
static bool is_due_by_bytes(struct sampler *sampler, uint64_t bytes)
{
    bool is_due = bytes >= sampler->bytes_left;
    sampler->bytes_left = is_due ? hash_integer(++sampler->draws) % (2 * sampler->period + 1)
                                 : sampler->bytes_left - bytes;
    return is_due;
}

enum choice sampler_choose(struct sampler *sampler, uint64_t bytes, bool grew_the_pool)
{
    if (sampler->made == sampler->round_end)
        start_round(sampler);
    size_t class = size_class_of(bytes);
    struct class_history *history = &sampler->histories[class];
    bool is_large = bytes >= LARGE_BLOCK, is_new_size = is_large && bytes > history->largest;
    history->largest = max_u64(history->largest, bytes);
    sampler->classes[class].live += (int64_t)bytes;
    sampler->made_bytes += bytes;
    if (++sampler->made <= FREE_BLOCKS && !sampler->has_no_free_blocks)
        return CHOSEN;
    bool is_due = is_due_by_bytes(sampler, bytes);
    bool is_alerted = is_large && is_on_alert(sampler, is_new_size || grew_the_pool);
    if (is_watched(sampler, class)) {
        if (--sampler->closer_looks_left == 0)
            set_gates(sampler);
        return CHOSEN;
    }
    if (grew_the_pool)
        return CHOSEN;
    return is_alerted ? CHOSEN_BY_ALERT : is_due ? CHOSEN_BY_BYTES : NOT_CHOSEN;
}
