#include "analysis/model/work.h"

#include <math.h>

enum {
    MAX_GROUPS = 1 << 22
};
// Three standard errors and not two, because the operations of a window are not independent.
#define STANDARD_ERRORS 3.0
// How far a time from events may be from CUPTI's.
#define EVENT_ERROR_NS 2000.0
#define EVENT_ERROR_SHARE 0.02

static size_t group_count(const struct work *work)
{
    return BUFFER_COUNT(&work->groups, struct work_group);
}

struct work_group *work_group_for(struct work *work, struct totals *table, const struct total *row,
                                  uint64_t shape)
{
    size_t position = (size_t)(row - totals_at(table, 0));
    uint64_t key = hash_integer(hash_integer((uintptr_t)table + hash_integer(position)) ^ shape);
    for (uint64_t known; (known = map_get(&work->positions, key)); key++) {
        struct work_group *group = work_group_at(work, known - 1);
        if (group->table == table && group->row == position)
            return group;
    }
    struct work_group *group =
        group_count(work) < MAX_GROUPS ? buffer_push(&work->groups, sizeof *group) : NULL;
    if (!group)
        return NULL;
    *group = (struct work_group){.table = table, .row = position};
    return map_put(&work->positions, key, group_count(work)) ? group : NULL;
}

bool work_add_time(struct work_group *group, uint64_t duration_ns, bool is_exact)
{
    group->timed++;
    group->timed_by_events += !is_exact;
    group->sum_ns += (double)duration_ns;
    group->sum_of_squares += (double)duration_ns * (double)duration_ns;
    return totals_add_sample(group->table, totals_at(group->table, group->row), duration_ns);
}

double work_bound_of_variance(double variance)
{
    return STANDARD_ERRORS * sqrt(fmax(0, variance));
}

struct work_guess work_guess_for(const struct work_group *group)
{
    const struct total *row = totals_at(group->table, group->row);
    double timed = (double)group->timed;
    struct work_guess guess = {.ns = work_mean_ns(group)};
    if (group->timed_by_events)
        guess.timing_error_ns = fmax(EVENT_ERROR_NS, EVENT_ERROR_SHARE * guess.ns);
    if (group->timed < 2) {
        // With no spread to go by, it may be as long as the longest of this name.
        guess.mean_error_ns = (double)row->longest_device_ns;
    } else {
        guess.variance = fmax(0, group->sum_of_squares - timed * guess.ns * guess.ns) / (timed - 1);
        guess.mean_error_ns = work_bound_of_variance(guess.variance / timed);
    }
    return guess;
}

static double untimed_in(const struct work_group *group)
{
    return (double)(max_u64(group->count, group->timed) - group->timed);
}

double work_total(const struct work *work, double *error_ns)
{
    double total = 0;
    *error_ns = 0;
    for (size_t i = 0; i < group_count(work); i++) {
        const struct work_group *group = work_group_at(work, i);
        struct work_guess guess = work_guess_for(group);
        double count = (double)(group->count - group->nodes);
        total += count * guess.ns;
        *error_ns +=
            count * guess.timing_error_ns + fmin(count, untimed_in(group)) * guess.mean_error_ns;
    }
    return total;
}

static void estimate_group(const struct work_group *group)
{
    struct total *row = totals_at(group->table, group->row);
    struct work_guess guess = work_guess_for(group);
    double timed = (double)group->timed, untimed = untimed_in(group);
    row->untimed += (uint64_t)untimed;
    row->unguessed += row->timed ? 0 : (uint64_t)untimed;
    row->device_ns += group->sum_ns + untimed * guess.ns;
    row->error_ns += (timed + untimed) * guess.timing_error_ns;
    if (group->timed < 2)
        row->error_ns += untimed * guess.mean_error_ns;
    else
        row->variance += untimed * (timed + untimed) * guess.variance / timed;
}

void work_estimate(struct work *work)
{
    for (size_t i = 0; i < group_count(work); i++)
        estimate_group(work_group_at(work, i));
    for (size_t i = 0; i < group_count(work); i++) {
        const struct work_group *group = work_group_at(work, i);
        struct total *row = totals_at(group->table, group->row);
        row->error_ns += work_bound_of_variance(row->variance);
        row->variance = 0;
    }
}

void work_free(struct work *work)
{
    buffer_free(&work->groups);
    map_free(&work->positions);
}
