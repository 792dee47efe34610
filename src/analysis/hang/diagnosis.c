#include "analysis/hang/diagnosis.h"

#include "base/settings/ranks.h"

#include <stdlib.h>

static size_t size_of(const struct state_group *group)
{
    return BUFFER_COUNT(&group->members, size_t);
}

static int compare_groups(const void *a, const void *b)
{
    const struct state_group *first = a, *second = b;
    return first->is_bystander - second->is_bystander ?: (size_of(first) < size_of(second)) - (size_of(first) > size_of(second))
               ?: (first->nccl_kernels < second->nccl_kernels) - (first->nccl_kernels > second->nccl_kernels)
               ?: strcmp(first->state, second->state);
}

static size_t processes_with(const struct buffer *groups, uint64_t nccl_kernels)
{
    size_t count = 0;
    BUFFER_FOR_EACH(const struct state_group, group, groups)
        count += !group->is_bystander && group->nccl_kernels == nccl_kernels ? size_of(group) : 0;
    return count;
}

// For a job whose communicators are not known. Ranks that wait for one another may be blocked at
// different lines, but have launched as many of NCCL's kernels. So those counts come first. Of two
// equal halves, the one that is behind is odd.
static void mark_odd_ones(struct buffer *groups, size_t processes)
{
    const struct state_group *largest = BUFFER_ITEMS(groups, struct state_group);
    uint64_t usual = largest->nccl_kernels;
    BUFFER_FOR_EACH(const struct state_group, group, groups)
        if (processes_with(groups, group->nccl_kernels) > processes_with(groups, usual))
            usual = group->nccl_kernels;
    size_t agreeing = processes_with(groups, usual);
    BUFFER_FOR_EACH(struct state_group, group, groups) {
        if (group->is_bystander)
            break;
        if (agreeing < processes)
            group->is_odd = 2 * agreeing >= processes && group->nccl_kernels != usual;
        else
            group->is_odd = 2 * size_of(largest) > processes && group != largest;
    }
}

// One that has launched nothing, and has no rank of its own in a job that has ranks.
static bool is_bystander(const struct rank *rank, const struct map *working_ranks)
{
    return !rank->has_launched && !rank->memberships.size && working_ranks->count &&
           (rank->number == NO_RANK || map_get(working_ranks, (uint64_t)rank->number));
}

// Returns how many are no bystanders.
static size_t form_groups(struct diagnosis *diagnosis, const struct map *odd_ones)
{
    const struct job *job = &diagnosis->job;
    struct map positions = {0}, working_ranks = {0};
    size_t ranks = 0;
    for (size_t i = 0; i < job_size(job); i++)
        if (job_rank(job, i)->has_launched && job_rank(job, i)->number != NO_RANK)
            must_put(&working_ranks, (uint64_t)job_rank(job, i)->number, 1);
    for (size_t i = 0; i < job_size(job); i++) {
        const struct rank *rank = job_rank(job, i);
        bool stands_by = is_bystander(rank, &working_ranks),
             is_odd = !stands_by && map_get(odd_ones, i);
        uint64_t key = hash_text(rank->state, strlen(rank->state)) + 4 * rank->nccl_kernels +
                       2 * (uint64_t)is_odd + stands_by;
        struct state_group *group = must_row(&diagnosis->groups, &positions, key, sizeof *group);
        *group = (struct state_group){rank->state, rank->nccl_kernels, group->members, is_odd,
                                      stands_by};
        *MUST_PUSH(&group->members, size_t) = i;
        ranks += !stands_by;
        diagnosis->is_anyone_blocked |= !stands_by && rank->is_blocked;
    }
    map_free(&positions);
    map_free(&working_ranks);
    BUFFER_SORT(&diagnosis->groups, struct state_group, compare_groups);
    return ranks;
}

void diagnosis_make(struct diagnosis *diagnosis)
{
    const struct job *job = &diagnosis->job;
    struct map odd_ones = {0};
    job_connect(&diagnosis->job);
    stalls_find(&diagnosis->stalls, job);
    BUFFER_FOR_EACH(const size_t, root, &diagnosis->stalls.roots)
        must_put(&odd_ones, *root, true);
    // A communicator that is being made has no id yet, and so no known members.
    size_t joining = 0;
    for (size_t i = 0; i < job_size(job); i++)
        joining += job_rank(job, i)->is_joining;
    for (size_t i = 0;
         !diagnosis->stalls.each.size && 2 * joining > job_size(job) && i < job_size(job); i++)
        if (!job_rank(job, i)->is_blocked)
            must_put(&odd_ones, i, true);
    size_t ranks = form_groups(diagnosis, &odd_ones);
    if (diagnosis->is_anyone_blocked && !job->communicators.size)
        mark_odd_ones(&diagnosis->groups, ranks);
    map_free(&odd_ones);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    BUFFER_FOR_EACH(struct state_group, group, &diagnosis->groups)
        buffer_free(&group->members);
    buffer_free(&diagnosis->groups);
    stalls_free(&diagnosis->stalls);
    job_free(&diagnosis->job);
    *diagnosis = (struct diagnosis){0};
}
