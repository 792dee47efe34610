#include "analysis/model/estimates.h"

#include <math.h>

// Three standard errors and not two, because the operations of a burst are not independent.
#define STANDARD_ERRORS 3.0
// How far a time from events may be from CUPTI's.
#define EVENT_ERROR_NS 2000.0
#define EVENT_ERROR_SHARE 0.02
// With fewer readings, a site is taken to vary as much as its whole group.
#define READINGS_FOR_SPREAD 4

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

static double variance_of(double count, double sum, double squares)
{
    return fmax(0, squares - sum * sum / count) / (count - 1);
}

// Of the sum of `untimed` durations, each taken to be the mean of `samples` others.
static double variance_of_untimed(double untimed, double samples, double variance_of_one)
{
    return untimed * (untimed + samples) * variance_of_one / fmax(samples, 1);
}

static double variance_at_place(const struct readings *own, const struct guess *of_group)
{
    return own->count >= READINGS_FOR_SPREAD
               ? variance_of((double)own->count, (double)own->sum_ns, own->squares)
               : of_group->variance;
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
        guess.variance = variance_of(timed, (double)timings.sum_ns, timings.sum_of_squares);
        guess.mean_error_ns = estimate_bound_of_variance(guess.variance / timed);
    }
    return guess;
}

struct share estimate_calls(const struct catalog *catalog, const struct sites *sites,
                            uint32_t number, uint32_t group, const struct calls_seen *calls)
{
    const struct sighting *sighting = number ? sites_sighting(sites, number) : NULL;
    struct share share = {sighting ? sighting->stack : 0, .fraction = 1};
    if (group == NO_GROUP)
        return share;
    struct readings own = {0};
    if (sighting)
        own = sighting->stack && sighting->calls.timed.count
                  ? sighting->calls.timed
                  : sites_site(sites, sighting->site)->timed;
    struct timings timings = estimate_timings(catalog, group);
    struct guess guess = estimate_one(catalog, group);
    double untimed = (double)(calls->count - calls->timed.count);
    double samples = (double)(own.count ?: timings.count);
    double mean_ns =
        samples > 0 ? (double)(own.count ? own.sum_ns : timings.sum_ns) / samples : guess.ns;
    share.ns = (double)calls->timed.sum_ns + untimed * mean_ns;
    share.variance = variance_of_untimed(untimed, samples, variance_at_place(&own, &guess));
    share.error_ns = (double)calls->count * guess.timing_error_ns +
                     (timings.count < 2 ? untimed * guess.mean_error_ns : 0);
    share.is_unbounded = guess.is_unbounded && untimed > 0;
    return share;
}

double estimate_node_ns(const struct catalog *catalog, const struct graph_nodes *nodes)
{
    if (nodes->timed.count)
        return (double)nodes->timed.sum_ns / (double)nodes->timed.count;
    struct timings timings = estimate_timings(catalog, nodes->group);
    return (double)timings.sum_ns / (double)max_u64(timings.count, 1);
}

static struct share estimate_nodes(const struct catalog *catalog, const struct graph_nodes *nodes,
                                   uint64_t launches)
{
    struct guess guess = estimate_one(catalog, nodes->group);
    double runs = (double)launches * (double)nodes->count, own = (double)nodes->timed.count;
    double samples = own > 0 ? own : (double)estimate_timings(catalog, nodes->group).count;
    double variance = variance_at_place(&nodes->timed, &guess);
    double untimed = fmax(0, runs - own);
    return (struct share){nodes->stack,
                          .ns = runs * estimate_node_ns(catalog, nodes),
                          variance_of_untimed(untimed, samples, variance),
                          runs * guess.timing_error_ns +
                              (samples == 1 ? untimed * guess.mean_error_ns : 0),
                          guess.is_unbounded,
                          nodes,
                          runs};
}

// A stack that came with a timing was drawn by lot. Others, as of a first launch, count only where
// there are no such stacks, and then all alike.
static struct readings drawn(const struct calls_seen *calls, bool is_timed)
{
    return is_timed ? calls->timed
                    : (struct readings){calls->count, calls->count, (double)calls->count};
}

void estimate_shares(const struct catalog *catalog, const struct sites *sites, uint32_t sighting,
                     uint32_t group, const struct calls_seen *calls,
                     void (*take)(void *context, const struct share *share), void *context)
{
    struct share whole = estimate_calls(catalog, sites, sighting, group, calls);
    const struct graph *graph = group == NO_GROUP ? NULL : catalog_graph_of(catalog, group);
    struct buffer held = graphs_nodes_of(&catalog->graphs, graph);
    BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held) {
        struct share share = estimate_nodes(catalog, nodes, calls->count);
        share.stack = share.stack ?: whole.stack ?: sites_likeliest_stack(sites, sighting);
        whole.ns = fmax(0, whole.ns - share.ns);
        whole.variance += share.variance;
        whole.error_ns += share.error_ns;
        take(context, &share);
    }
    const struct site *witness = whole.stack ? NULL : sites_witness(sites, sighting);
    if (!witness) {
        take(context, &whole);
        return;
    }
    bool is_timed = false;
    for (uint32_t at = witness->first; at; at = sites_sighting(sites, at)->next)
        is_timed |= sites_sighting(sites, at)->calls.timed.sum_ns > 0;
    struct readings all_drawn = {0};
    for (uint32_t at = witness->first; at; at = sites_sighting(sites, at)->next) {
        struct readings own = drawn(&sites_sighting(sites, at)->calls, is_timed);
        all_drawn.count += own.count;
        all_drawn.sum_ns += own.sum_ns;
    }
    // A wider site's stacks may all be those of other calls.
    double lots = witness->is_wider ? 1 : (double)all_drawn.count;
    for (uint32_t at = witness->first; at; at = sites_sighting(sites, at)->next) {
        const struct sighting *each = sites_sighting(sites, at);
        struct readings own = drawn(&each->calls, is_timed);
        double sum = (double)own.sum_ns, all_sum = (double)all_drawn.sum_ns, part = sum / all_sum;
        // The spread of the readings, taking those of other stacks as zero. And stacks that no lot
        // fell on may have a share too.
        double spread = (own.squares - sum * sum / (double)all_drawn.count) / (all_sum * all_sum);
        double variance = fmax(part * whole.variance, whole.ns * whole.ns * spread) +
                          part * whole.ns * whole.ns / (lots * lots);
        if (own.count)
            take(context, &(struct share){each->stack, (double)own.count / (double)all_drawn.count,
                                          part * whole.ns, variance, part * whole.error_ns,
                                          .is_unbounded = whole.is_unbounded});
    }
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
        row->variance += variance_of_untimed((double)untimed, samples, guess.variance);

    if (group->is_outlined)
        return;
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
