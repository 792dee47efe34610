#include "analysis/model/estimates.h"

#include <math.h>

// Three standard errors and not two, because the operations of a burst are not independent.
#define STANDARD_ERRORS 3.0
// How far a time from events may be from CUPTI's.
#define EVENT_ERROR_NS 2000.0
#define EVENT_ERROR_SHARE 0.02

struct timings estimate_timings(const struct catalog *catalog, size_t position)
{
    const struct work_group *group = catalog_group(catalog, position);
    const struct timings *carried =
        catalog->carried.each.size ? means_find(&catalog->carried, group->key) : NULL;
    struct timings timings = group->timed;
    if (carried)
        timings_add(&timings, carried);
    return timings;
}

double estimate_name_ns(const struct total *row)
{
    return (double)(row->measured_ns + row->earlier_ns) /
           (double)max_u64(row->timed + row->earlier_timed, 1);
}

double estimate_bound_of_variance(double variance)
{
    return STANDARD_ERRORS * sqrt(fmax(0, variance));
}

struct guess estimate_one(const struct catalog *catalog, size_t group)
{
    struct timings timings = estimate_timings(catalog, group);
    double timed = (double)timings.count;
    struct guess guess = {estimate_mean_ns(catalog, group, &timings),
                          .is_unbounded = !timings.count};
    if (timings.by_events)
        guess.timing_error_ns = fmax(EVENT_ERROR_NS, EVENT_ERROR_SHARE * guess.ns);
    if (timings.count < 2) {
        // With no spread to go by, it may be as long as the longest of this name.
        guess.mean_error_ns = (double)max_u64(timings.longest_ns,
                                              catalog_group_row(catalog, group)->longest_device_ns);
    } else {
        guess.variance =
            fmax(0, timings.sum_of_squares - timed * guess.ns * guess.ns) / (timed - 1);
        guess.mean_error_ns = estimate_bound_of_variance(guess.variance / timed);
    }
    return guess;
}

static void estimate_group(struct catalog *catalog, size_t position, struct work_estimate *all)
{
    const struct work_group *group = catalog_group(catalog, position);
    struct total *row = catalog_group_row(catalog, position);
    struct guess guess = estimate_one(catalog, position);
    uint64_t count = max_u64(group->count, group->timed.count),
             untimed = count - group->timed.count;
    double total_ns = estimate_total_ns(count, group->timed.count, group->timed.sum_ns, guess.ns);
    double samples = (double)estimate_timings(catalog, position).count;
    row->untimed += untimed;
    row->unbounded += guess.is_unbounded ? untimed : 0;
    row->unguessed += guess.ns > 0 ? 0 : untimed;
    row->device_ns += total_ns;
    row->error_ns += (double)count * guess.timing_error_ns;
    if (samples < 2)
        row->error_ns += (double)untimed * guess.mean_error_ns;
    else
        row->variance += (double)untimed * ((double)untimed + samples) * guess.variance / samples;

    double with_calls = (double)(count - group->nodes);
    all->total_ns += total_ns - (double)group->nodes * guess.ns;
    all->error_ns += with_calls * guess.timing_error_ns +
                     fmin(with_calls, (double)untimed) * guess.mean_error_ns;
}

struct work_estimate estimate_all(struct catalog *catalog)
{
    struct work_estimate all = {0};
    for (size_t i = 0; i < catalog_group_count(catalog); i++)
        estimate_group(catalog, i, &all);
    for (size_t i = 0; i < catalog_group_count(catalog); i++) {
        struct total *row = catalog_group_row(catalog, i);
        row->error_ns += estimate_bound_of_variance(row->variance);
        row->variance = 0;
    }
    return all;
}
