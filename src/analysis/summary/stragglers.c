#include "analysis/summary/stragglers.h"

#include "analysis/ranks/traffic.h"
#include "base/settings/ranks.h"

#include <math.h>

// Of the steady state. Less than either is noise.
#define LEAST_SHARE 0.1
#define LEAST_LATE_NS (20 * NS_PER_MS)

static bool is_working_rank(const struct process_summary *process)
{
    return (process->facts.rank != NO_RANK || process->rank.memberships.size) &&
           process->figures.working_ns;
}

static uint64_t own_ns(const struct process_summary *process, bool is_per_step)
{
    const struct process_figures *figures = &process->figures;
    uint64_t whole_ns = is_per_step ? figures->steps.median_ns : figures->working_ns;
    uint64_t waiting_ns =
        figures->collective_ns / (is_per_step ? max_u64(figures->steps.count, 1) : 1);
    return whole_ns - min_u64(whole_ns, waiting_ns);
}

static int compare_lateness(const void *a, const void *b)
{
    const struct straggler *first = a, *second = b;
    return compare_u64(second->late_ns, first->late_ns)
               ?: compare_u64((uintptr_t)first->process, (uintptr_t)second->process);
}

static int compare_numbers(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

// The lower or the upper of the middle two. It frees the numbers.
static uint64_t median_of(struct buffer *numbers, bool is_upper)
{
    size_t count = BUFFER_COUNT(numbers, uint64_t);
    BUFFER_SORT(numbers, uint64_t, compare_numbers);
    uint64_t median = count ? BUFFER_ITEMS(numbers, uint64_t)[(count - !is_upper) / 2] : 0;
    buffer_free(numbers);
    return median;
}

static uint64_t steps_of(const struct straggler *rank)
{
    return rank->is_per_step ? max_u64(rank->process->figures.steps.steady_count, 1) : 1;
}

// A rank that is late only because it waited elsewhere has that wait taken off. So has the latest
// single arrival, which may be a pause. False if no collective was timed on all of its ranks.
static bool compare_arrivals(const struct summary *summary, struct buffer *ranks)
{
    const struct job *job = &summary->diagnosis.job;
    const struct process_summary *first = BUFFER_ITEMS(&summary->processes, struct process_summary);
    struct lateness *all = must_have(calloc(job_size(job) + 1, sizeof *all));
    struct traffic traffic[COLLECTIVE_KIND_COUNT];
    struct buffer waits = {0};
    bool is_timed = false;
    BUFFER_FOR_EACH(const struct communicator, communicator, &job->communicators)
        traffic_of(communicator, traffic, all);
    BUFFER_FOR_EACH(const struct straggler, rank, ranks) {
        *MUST_PUSH(&waits, uint64_t) = totals_whole(all[rank->process - first].waited_ns);
        is_timed |= all[rank->process - first].caused_ns > 0;
    }
    double usual_ns = (double)median_of(&waits, true);
    BUFFER_FOR_EACH(struct straggler, rank, ranks) {
        const struct lateness *own = &all[rank->process - first];
        rank->arrives_last = is_timed;
        rank->late_ns =
            totals_whole(fmax(fmin(own->caused_ns - own->worst_ns, usual_ns) - own->waited_ns, 0));
        rank->late_ns = min_u64(rank->late_ns, rank->process->rank.steady_ns);
        rank->usual_ns = rank->own_ns - min_u64(rank->own_ns, rank->late_ns / steps_of(rank));
    }
    free(all);
    return is_timed;
}

static void compare_own_times(struct buffer *ranks)
{
    struct buffer times = {0};
    BUFFER_FOR_EACH(const struct straggler, rank, ranks)
        *MUST_PUSH(&times, uint64_t) = rank->own_ns;
    uint64_t usual_ns = median_of(&times, false);
    BUFFER_FOR_EACH(struct straggler, rank, ranks) {
        // Steps that vary widely say less.
        uint64_t noise_ns =
            rank->is_per_step ? steps_median_error_ns(&rank->process->figures.steps) : 0;
        rank->usual_ns = usual_ns;
        rank->late_ns =
            (rank->own_ns - min_u64(rank->own_ns, usual_ns + noise_ns)) * steps_of(rank);
    }
}

// A rank keeps only its costliest lines, so one that it lacks costs at most its last.
static uint64_t ns_of_line(const struct rank *rank, uint64_t key)
{
    uint64_t ns = 0;
    BUFFER_FOR_EACH(const struct rank_line, line, &rank->lines) {
        ns = line->ns;
        if (line->key == key)
            return ns;
    }
    return BUFFER_COUNT(&rank->lines, struct rank_line) == RANK_LINES ? ns : 0;
}

// It must account for a good part of the lateness.
static const struct rank_line *line_to_blame(const struct straggler *slow,
                                             const struct buffer *ranks)
{
    const struct rank_line *worst = NULL;
    uint64_t most_ns = slow->late_ns / 4;
    BUFFER_FOR_EACH(const struct rank_line, line, &slow->process->rank.lines) {
        struct buffer times = {0};
        BUFFER_FOR_EACH(const struct straggler, other, ranks)
            if (other != slow)
                *MUST_PUSH(&times, uint64_t) = ns_of_line(&other->process->rank, line->key);
        uint64_t excess_ns = line->ns - min_u64(line->ns, median_of(&times, false));
        worst = excess_ns > most_ns ? line : worst;
        most_ns = max_u64(most_ns, excess_ns);
    }
    return worst;
}

size_t stragglers_find(const struct summary *summary, struct buffer *stragglers)
{
    struct buffer ranks = {0};
    bool is_per_step = true;
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes)
        is_per_step &= !is_working_rank(process) || process->figures.steps.count;
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes)
        if (is_working_rank(process))
            *MUST_PUSH(&ranks, struct straggler) = (struct straggler){
                process, own_ns(process, is_per_step), .is_per_step = is_per_step};
    if (!compare_arrivals(summary, &ranks))
        compare_own_times(&ranks);
    size_t count = BUFFER_COUNT(&ranks, struct straggler);
    BUFFER_FOR_EACH(struct straggler, rank, &ranks) {
        if (rank->late_ns < LEAST_LATE_NS ||
            (double)rank->late_ns < LEAST_SHARE * (double)rank->process->rank.steady_ns)
            continue;
        rank->line = line_to_blame(rank, &ranks);
        *MUST_PUSH(stragglers, struct straggler) = *rank;
    }
    BUFFER_SORT(stragglers, struct straggler, compare_lateness);
    buffer_free(&ranks);
    return count;
}
