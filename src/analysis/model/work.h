// Estimates device time from exact counts of operations and the times of some of them. Operations
// with one name and one shape form a group, and each untimed one is taken to be like its group's
// timed ones. Start with all zeros.
#pragma once

#include "analysis/model/totals.h"

struct work_group {
    struct totals *table;
    size_t row;
    uint64_t count;
    uint64_t nodes; // Of that count, runs inside a graph.
    uint64_t timed;
    uint64_t timed_by_events;
    double sum_ns;
    double sum_of_squares;
    uint64_t pageable, uploads, downloads; // Among the timed.
    bool was_played;
};

struct work {
    struct buffer groups;
    struct map positions;
};

// NULL if there are too many. The group moves when another is added.
struct work_group *work_group_for(struct work *work, struct totals *table, const struct total *row,
                                  uint64_t shape);
bool work_add_time(struct work_group *group, uint64_t duration_ns, bool is_exact);
// The best guess for one untimed operation, from what has been read so far.
struct work_guess {
    double ns;
    double timing_error_ns; // What a timed one can be off by, too.
    double mean_error_ns;   // Shared by the whole group, so it adds up without cancelling.
    double variance;        // Of one operation about the mean.
};

struct work_guess work_guess_for(const struct work_group *group);
double work_bound_of_variance(double variance);
// The estimated time of every operation that has a call of its own, and its bound.
double work_total(const struct work *work, double *error_ns);
// Sets each row's device time and its bound. Call it before the tables are sorted.
void work_estimate(struct work *work);
void work_free(struct work *work);

static inline struct work_group *work_group_at(const struct work *work, size_t position)
{
    return &BUFFER_ITEMS(&work->groups, struct work_group)[position];
}

static inline double work_mean_ns(const struct work_group *group)
{
    const struct total *row = totals_at(group->table, group->row);
    return group->timed ? group->sum_ns / (double)group->timed
                        : (double)row->measured_ns / (double)max_u64(row->timed, 1);
}
