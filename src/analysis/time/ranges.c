#include "analysis/time/ranges.h"

enum {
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
void ranges_take_launch(struct ranges *ranges, const struct work *work,
                        const struct happening *launch)
{
    if (!ranges->accounts.size)
        return;
    struct work_guess guess = work_guess_for(work_group_at(work, launch->group));
    struct account more =
        launch->kind == HAPPENS_CALL
            ? (struct account){guess.ns, guess.timing_error_ns + guess.mean_error_ns,
                               guess.variance, .launches = 1}
            : (struct account){(double)(launch->end_ns - launch->work_start_ns) - guess.ns,
                               -guess.mean_error_ns, -guess.variance, .timed = 1};
    struct account own, unused;
    if (add_to(ranges, (uint32_t)launch->tid, more, &own) &&
        add_to(ranges, WHOLE_ACCOUNT, more, &unused) && own.open_ranges <= 0)
        add_to(ranges, SHARED_ACCOUNT, more, &unused);
}

bool ranges_take_edge(struct ranges *ranges, struct totals *table, const struct happening *edge)
{
    bool begins = edge->kind == HAPPENS_RANGE_START;
    uint64_t key = OPEN_RANGE_ACCOUNT | edge->range_key;
    struct account now = {0}, shared, *then = account_for(ranges, key);
    if (!then || (then->open_ranges > 0) == begins ||
        (edge->tid && !add_to(ranges, (uint32_t)edge->tid,
                              (struct account){.open_ranges = begins ? 1 : -1}, &now)) ||
        !add_to(ranges, edge->tid ? SHARED_ACCOUNT : WHOLE_ACCOUNT, (struct account){0}, &shared))
        return false;
    add_account(&now, shared);
    then = account_for(ranges, key);
    if (begins)
        *then = now;
    then->open_ranges = begins;
    if (begins)
        return true;

    struct total *row = totals_at(table, edge->row);
    uint64_t ns = totals_whole(now.ns - then->ns);
    int64_t untimed = now.launches - then->launches - (now.timed - then->timed);
    row->device_ns += (double)ns;
    row->error_ns += now.error_ns - then->error_ns;
    row->variance += now.variance - then->variance;
    row->operations += (uint64_t)(now.launches - then->launches);
    row->untimed += untimed > 0 ? (uint64_t)untimed : 0;
    totals_add_sample(table, row, ns);
    return true;
}

void ranges_finish(struct ranges *ranges, struct totals *table)
{
    BUFFER_FOR_EACH(struct total, row, &table->rows)
        row->error_ns += row->untimed ? work_bound_of_variance(row->variance) : 0;
    buffer_free(&ranges->accounts);
    map_free(&ranges->account_positions);
}
