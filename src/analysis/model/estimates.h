// Estimates device time from exact counts of operations and the times of some of them. Each untimed
// one is taken to be like the timed ones of its group, in this file or carried from its run.
// Shares go by the timed ones of its site first, which a cut cannot carry.
#pragma once

#include "analysis/model/sites.h"

// The best guess for one untimed operation, from what has been read so far.
struct guess {
    double ns;
    double timing_error_ns; // What a timed one can be off by, too.
    double mean_error_ns;   // Shared by the whole group, so it adds up without cancelling.
    double variance;        // Of one operation about the mean.
    bool is_unbounded;      // Nothing of its shape was timed.
};

// Those of this file, and those that it carries.
struct timings estimate_timings(const struct catalog *catalog, size_t group);
// The mean of all shapes of a name. Zero if none was timed.
double estimate_name_ns(const struct total *row);
struct guess estimate_one(const struct catalog *catalog, size_t group);
double estimate_bound_of_variance(double variance);

// `timed` of the `count` took `measured_ns`.
static inline double estimate_total_ns(uint64_t count, uint64_t timed, uint64_t measured_ns,
                                       double mean_ns)
{
    return (double)measured_ns + (double)(count - min_u64(count, timed)) * mean_ns;
}

// Of every operation that has a call of its own.
struct work_estimate {
    double total_ns, error_ns;
};

// Sets each row's device time and its bound too. Call it once, at the process's end.
struct work_estimate estimate_all(struct catalog *catalog);

// The part of some operations that belongs to one stack, which is zero for those with no place.
struct share {
    uint32_t stack;
    double fraction; // Of their count.
    double ns, variance;
    double error_ns; // Beyond what the variance allows for.
    bool is_unbounded;
    // For the nodes of a graph, which have no fraction of its launches.
    const struct graph_nodes *nodes;
    double runs;
};

// The mean time of one of these nodes. Zero if they were never timed.
double estimate_node_ns(const struct catalog *catalog, const struct graph_nodes *nodes);
// All the time of some calls of one sighting, which may be zero. `group` may be NO_GROUP.
struct share estimate_calls(const struct catalog *catalog, const struct sites *sites,
                            uint32_t number, uint32_t group, const struct calls_seen *calls);
// Shares that out. A graph's launches keep only the time that its nodes do not account for.
void estimate_shares(const struct catalog *catalog, const struct sites *sites, uint32_t sighting,
                     uint32_t group, const struct calls_seen *calls,
                     void (*take)(void *context, const struct share *share), void *context);

// Nodes that were never timed get no guess. Their name's other runs are mostly those of a warm-up.
static inline double estimate_mean_ns(const struct catalog *catalog, size_t position,
                                      const struct timings *timings)
{
    if (!timings->count && catalog_group(catalog, position)->is_outlined)
        return 0;
    return timings->count ? (double)timings->sum_ns / (double)timings->count
                          : estimate_name_ns(catalog_group_row(catalog, position));
}
