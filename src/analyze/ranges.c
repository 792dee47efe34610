#include "analyze/ranges.h"

#include <stdlib.h>

// Moments come out of order, and wait here. The older half is played when this many have gathered.
enum {
    MOST_MOMENTS = 1 << 20,
    MOST_ACCOUNTS = 1 << 22
};
#define SHARED_ACCOUNT (UINT64_C(1) << 40)
#define WHOLE_ACCOUNT (UINT64_C(2) << 40)
#define OPEN_RANGE_ACCOUNT (UINT64_C(1) << 63)

// Running sums, for a thread. An open range keeps what they were when it began.
struct account {
    double ns;
    double error_ns;
    double variance;
    int64_t launches;
    int64_t timed;
    int64_t open_ranges;
};

static struct account *account_for(struct ranges *ranges, uint64_t key)
{
    uint64_t position = map_get(&ranges->account_positions, key);
    if (position)
        return &BUFFER_ITEMS(&ranges->accounts, struct account)[position - 1];
    size_t count = BUFFER_COUNT(&ranges->accounts, struct account);
    struct account *account =
        count < MOST_ACCOUNTS ? buffer_push(&ranges->accounts, sizeof *account) : NULL;
    return account && map_put(&ranges->account_positions, key, count + 1) ? account : NULL;
}

static void add_account(struct account *account, struct account more)
{
    account->ns += more.ns;
    account->error_ns += more.error_ns;
    account->variance += more.variance;
    account->launches += more.launches;
    account->timed += more.timed;
    account->open_ranges += more.open_ranges;
}

static bool add_to(struct ranges *ranges, uint64_t key, struct account more, struct account *sum)
{
    struct account *account = account_for(ranges, key);
    if (!account)
        return false;
    add_account(account, more);
    *sum = *account;
    return true;
}

// Every launch counts for its group's mean, and one that was timed then makes up the difference.
static bool play_launch(struct ranges *ranges, const struct work *work, const struct moment *moment)
{
    struct work_guess guess = work_guess_for(work_group_at(work, moment->target));
    struct account more =
        moment->kind == MOMENT_LAUNCH
            ? (struct account){guess.ns, guess.timing_error_ns + guess.mean_error_ns,
                               guess.variance, .launches = 1}
            : (struct account){(double)moment->value - guess.ns, -guess.mean_error_ns,
                               -guess.variance, .timed = 1};
    struct account own, unused;
    return add_to(ranges, (uint32_t)moment->tid, more, &own) &&
           add_to(ranges, WHOLE_ACCOUNT, more, &unused) &&
           (own.open_ranges > 0 || add_to(ranges, SHARED_ACCOUNT, more, &unused));
}

static bool play_range(struct ranges *ranges, const struct moment *moment)
{
    bool begins = moment->kind == MOMENT_RANGE_BEGINS;
    struct account now = {0}, shared;
    if ((moment->tid && !add_to(ranges, (uint32_t)moment->tid,
                                (struct account){.open_ranges = begins ? 1 : -1}, &now)) ||
        !add_to(ranges, moment->tid ? SHARED_ACCOUNT : WHOLE_ACCOUNT, (struct account){0}, &shared))
        return false;
    add_account(&now, shared);
    struct account *then = account_for(ranges, OPEN_RANGE_ACCOUNT | moment->value);
    if (then && begins)
        *then = now;
    if (!then || begins)
        return then != NULL;

    struct total *row = totals_at(&ranges->table, moment->target);
    uint64_t ns = totals_whole(now.ns - then->ns);
    int64_t untimed = now.launches - then->launches - (now.timed - then->timed);
    row->device_ns += (double)ns;
    row->error_ns += now.error_ns - then->error_ns;
    row->variance += now.variance - then->variance;
    row->operations += (uint64_t)(now.launches - then->launches);
    row->untimed += untimed > 0 ? (uint64_t)untimed : 0;
    return totals_add_sample(&ranges->table, row, ns);
}

static int compare_moments(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

static bool play_oldest(struct ranges *ranges, const struct work *work, size_t count)
{
    struct moment *moments = BUFFER_ITEMS(&ranges->moments, struct moment);
    size_t waiting = BUFFER_COUNT(&ranges->moments, struct moment);
    bool is_fine = true;
    if (ranges->has_ranges && count) {
        for (size_t i = 0; i < waiting; i++)
            moments[i].arrival = (uint32_t)i;
        qsort(moments, waiting, sizeof *moments, compare_moments);
        for (const struct moment *moment = moments; moment < moments + count && is_fine; moment++)
            is_fine = moment->kind == MOMENT_LAUNCH || moment->kind == MOMENT_TIMED_LAUNCH
                          ? play_launch(ranges, work, moment)
                          : play_range(ranges, moment);
    }
    buffer_consume(&ranges->moments, count * sizeof *moments);
    return is_fine;
}

bool ranges_add(struct ranges *ranges, const struct work *work, struct moment moment)
{
    ranges->has_ranges |= moment.kind == MOMENT_RANGE_BEGINS;
    buffer_append(&ranges->moments, &moment, sizeof moment);
    return !ranges->moments.failed &&
           (BUFFER_COUNT(&ranges->moments, struct moment) < MOST_MOMENTS ||
            play_oldest(ranges, work, MOST_MOMENTS / 2));
}

bool ranges_finish_process(struct ranges *ranges, const struct work *work)
{
    bool is_fine = play_oldest(ranges, work, BUFFER_COUNT(&ranges->moments, struct moment));
    buffer_free(&ranges->moments);
    buffer_free(&ranges->accounts);
    map_free(&ranges->account_positions);
    ranges->has_ranges = false;
    return is_fine;
}

void ranges_estimate(struct ranges *ranges)
{
    for (size_t i = 0; i < totals_count(&ranges->table); i++) {
        struct total *row = totals_at(&ranges->table, i);
        row->error_ns += row->untimed ? work_bound_of_variance(row->variance) : 0;
    }
}
