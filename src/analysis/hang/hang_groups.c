// Sorts a job's processes into groups that are in the same state, and finds the odd ones out.
#include "analysis/hang/hang.h"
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
               ?: (first->collectives < second->collectives) - (first->collectives > second->collectives)
               ?: strcmp(first->summary, second->summary);
}

static size_t processes_with(const struct buffer *groups, uint64_t collectives)
{
    size_t count = 0;
    BUFFER_FOR_EACH(const struct state_group, group, groups)
        count += !group->is_bystander && group->collectives == collectives ? size_of(group) : 0;
    return count;
}

// Ranks that wait for one another may be blocked at different lines, but have launched the same
// collectives. So those counts come first. Of two equal halves, the one that is behind is odd.
static void mark_odd_ones(struct buffer *groups, size_t processes)
{
    const struct state_group *largest = BUFFER_ITEMS(groups, struct state_group);
    uint64_t usual = largest->collectives;
    BUFFER_FOR_EACH(const struct state_group, group, groups)
        if (processes_with(groups, group->collectives) > processes_with(groups, usual))
            usual = group->collectives;
    size_t agreeing = processes_with(groups, usual);
    BUFFER_FOR_EACH(struct state_group, group, groups) {
        if (group->is_bystander)
            break;
        if (agreeing < processes)
            group->is_odd = 2 * agreeing >= processes && group->collectives != usual;
        else
            group->is_odd = 2 * size_of(largest) > processes && group != largest;
    }
}

// One that has launched nothing, and has no rank of its own in a job that has ranks.
static bool is_bystander(const struct process_state *process, const struct map *working_ranks)
{
    int64_t rank = process->facts.rank;
    return !process->has_launched && working_ranks->count &&
           (rank == NO_RANK || map_get(working_ranks, (uint64_t)rank));
}

void hang_group(const struct hang *hang, struct buffer *groups)
{
    size_t count = BUFFER_COUNT(&hang->processes, struct process_state);
    size_t bystanders = 0;
    struct map positions = {0}, working_ranks = {0};
    BUFFER_FOR_EACH(const struct process_state, process, &hang->processes)
        if (process->has_launched && process->facts.rank != NO_RANK)
            must_put(&working_ranks, (uint64_t)process->facts.rank, 1);
    for (size_t i = 0; i < count; i++) {
        const struct process_state *process =
            &BUFFER_ITEMS(&hang->processes, struct process_state)[i];
        bool stands_by = is_bystander(process, &working_ranks);
        bystanders += stands_by;
        uint64_t key =
            hash_integer((uintptr_t)process->summary) + 2 * process->collectives + stands_by;
        if (!map_get(&positions, key)) {
            *(struct state_group *)must_push(groups, sizeof(struct state_group)) =
                (struct state_group){process->summary, .collectives = process->collectives,
                                     .is_bystander = stands_by};
            must_put(&positions, key, BUFFER_COUNT(groups, struct state_group));
        }
        struct state_group *group =
            &BUFFER_ITEMS(groups, struct state_group)[map_get(&positions, key) - 1];
        *(size_t *)must_push(&group->members, sizeof i) = i;
    }
    map_free(&positions);
    map_free(&working_ranks);
    if (!count)
        return;
    qsort(groups->data, BUFFER_COUNT(groups, struct state_group), sizeof(struct state_group),
          compare_groups);
    mark_odd_ones(groups, count - bystanders);
}
