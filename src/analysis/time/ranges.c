#include "analysis/time/ranges.h"

enum {
    MOST_ACCOUNTS = 1 << 18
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
    int64_t untimed, unbounded;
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
    account->untimed += more.untimed;
    account->unbounded += more.unbounded;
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

static void take_launch(struct ranges *ranges, const struct model *model,
                        const struct activity *launch)
{
    struct guess guess = estimate_one(model->catalog, launch->event->group);
    struct account more = {(double)launch->work_ns, guess.timing_error_ns, .launches = 1};
    if (!launch->timing)
        more = (struct account){more.ns,
                                guess.timing_error_ns + guess.mean_error_ns,
                                guess.variance,
                                1,
                                1,
                                .unbounded = guess.is_unbounded};
    struct account own, unused;
    if (add_to(ranges, (uint32_t)launch->event->tid, more, &own) &&
        add_to(ranges, WHOLE_ACCOUNT, more, &unused) && own.open_ranges <= 0)
        add_to(ranges, SHARED_ACCOUNT, more, &unused);
}

static void take_edge(struct ranges *ranges, struct totals *table, const struct event *edge)
{
    bool begins = edge->kind == EVENT_OF_RANGE_START;
    struct account now = {0}, shared;
    if ((edge->tid && !add_to(ranges, (uint32_t)edge->tid,
                              (struct account){.open_ranges = begins ? 1 : -1}, &now)) ||
        !add_to(ranges, edge->tid ? SHARED_ACCOUNT : WHOLE_ACCOUNT, (struct account){0}, &shared))
        return;
    add_account(&now, shared);
    struct account *then = account_for(ranges, OPEN_RANGE_ACCOUNT | edge->range_key);
    if (then && begins)
        *then = now;
    if (!then || begins)
        return;
    struct total *row = totals_at(table, edge->row);
    uint64_t ns = totals_whole(now.ns - then->ns);
    row->device_ns += (double)ns;
    row->error_ns += now.error_ns - then->error_ns;
    row->variance += now.variance - then->variance;
    row->operations += (uint64_t)(now.launches - then->launches);
    row->untimed += (uint64_t)(now.untimed - then->untimed);
    row->unbounded += (uint64_t)(now.unbounded - then->unbounded);
    totals_add_sample(table, row, ns);
}

static void take_event(void *state, const struct model *model, const struct activity *activity)
{
    struct ranges *ranges = state;
    const struct event *event = activity->event;
    if (event->kind == EVENT_OF_RANGE_START || event->kind == EVENT_OF_RANGE_END)
        take_edge(ranges, &model->catalog->tables[TABLE_RANGES], event);
    else if (ranges->accounts.size && event->kind == EVENT_OF_CALL &&
             event_has_effect(event, WORK_EFFECTS))
        take_launch(ranges, model, activity);
}

static void end(void *state, struct model *model)
{
    struct ranges *ranges = state;
    BUFFER_FOR_EACH(struct total, row, &model->catalog->tables[TABLE_RANGES].rows) {
        row->error_ns += row->untimed ? estimate_bound_of_variance(row->variance) : 0;
        row->variance = 0;
    }
    buffer_free(&ranges->accounts);
    map_free(&ranges->account_positions);
}

struct pass ranges_pass(struct ranges *ranges)
{
    return (struct pass){ranges, READS_EVENTS, .event = take_event, .end = end};
}
