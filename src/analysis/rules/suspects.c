#include "analysis/rules/suspects.h"

#include "analysis/stacks/owners.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SUSPECTS = 1 << 14,
    MAX_REPEATS = 1 << 16,
    REPEATS_TO_COUNT = 4,
    // Finding lines is slow, and the cheapest suspects change nothing.
    MOST_RESOLVED = 512
};

struct charged {
    struct suspect suspect;
    struct blame amount;
    const struct stack *stack;
};

static void add_blame(struct blame *sum, struct blame more)
{
    *sum = (struct blame){sum->cost_ns + more.cost_ns, sum->count + more.count,
                          sum->bytes + more.bytes};
}

void blame(struct suspects *suspects, struct suspect suspect, struct blame amount)
{
    add_blame(&suspects->total, amount);
    uint64_t key =
        hash_integer((uintptr_t)suspect.subject) + ((uint64_t)suspect.stack << 32 | suspect.range);
    uint64_t position = map_get(&suspects->positions, key);
    if (!position && suspects->positions.count == MAX_SUSPECTS)
        return;
    if (!position) {
        ((struct charged *)must_push(&suspects->all, sizeof(struct charged)))->suspect = suspect;
        position = suspects->positions.count + 1;
        must_put(&suspects->positions, key, position);
    }
    add_blame(&BUFFER_ITEMS(&suspects->all, struct charged)[position - 1].amount, amount);
}

// The earlier times are taken to have cost what this one does.
void blame_if_repeated(struct suspects *suspects, uint64_t key, struct suspect suspect,
                       struct blame amount)
{
    uint64_t count = map_get(&suspects->repeats, key) + 1;
    if (count <= REPEATS_TO_COUNT && suspects->repeats.count < MAX_REPEATS)
        must_put(&suspects->repeats, key, count);
    for (uint64_t times = count == REPEATS_TO_COUNT ? count : count > REPEATS_TO_COUNT; times--;)
        blame(suspects, suspect, amount);
}

void suspects_free(struct suspects *suspects)
{
    buffer_free(&suspects->all);
    map_free(&suspects->positions);
    map_free(&suspects->repeats);
}

// A path's end says more than its start.
void place_set_stack(struct place *place, const struct stack *stack)
{
    struct place_frame *next = place->frames;
    for (size_t i = 0; i < stack->count && next < place->frames + PLACE_FRAMES; i++) {
        const struct source_frame *frame = stack->frames[i];
        if (!frame_is_users(frame))
            continue;
        size_t length = strlen(frame->file);
        snprintf(next->function, sizeof next->function, "%s", frame->function);
        snprintf(next->file, sizeof next->file, "%s",
                 frame->file + length - min_u64(length, sizeof next->file - 1));
        next++->line = frame->line;
    }
}

bool places_are_equal(const struct place *a, const struct place *b)
{
    const struct place_frame *first = a->frames, *second = b->frames;
    return first->line == second->line && strcmp(first->file, second->file) == 0 &&
           strcmp(first->function, second->function) == 0;
}

static int compare_costs(const void *a, const void *b)
{
    const struct charged *first = a, *second = b;
    return (first->amount.cost_ns < second->amount.cost_ns) -
                   (first->amount.cost_ns > second->amount.cost_ns)
               ?: (first->amount.count < second->amount.count) -
                      (first->amount.count > second->amount.count);
}

static void sort_costliest_first(struct buffer *charged)
{
    if (charged->size)
        qsort(charged->data, BUFFER_COUNT(charged, struct charged), sizeof(struct charged),
              compare_costs);
}

// Each group keeps its costliest member's names.
static struct buffer group_by(const struct suspects *suspects, struct stacks *stacks)
{
    struct buffer sorted = {0}, groups = {0};
    struct map positions = {0};
    buffer_append(&sorted, suspects->all.data, suspects->all.size);
    sort_costliest_first(&sorted);
    size_t resolved = 0;
    BUFFER_FOR_EACH(struct charged, each, &sorted) {
        if (stacks && each->suspect.stack && resolved++ < MOST_RESOLVED)
            each->stack = stacks_resolve(stacks, each->suspect.stack);
        const struct source_frame *line = each->stack ? innermost_users_frame(each->stack) : NULL;
        uint64_t key = line ? (uintptr_t)line
                            : hash_integer((uintptr_t)each->suspect.subject) +
                                  (stacks ? each->suspect.range : 0);
        uint64_t position = map_get(&positions, key);
        if (position) {
            add_blame(&BUFFER_ITEMS(&groups, struct charged)[position - 1].amount, each->amount);
        } else {
            *(struct charged *)must_push(&groups, sizeof *each) = *each;
            must_put(&positions, key, positions.count + 1);
        }
    }
    buffer_free(&sorted);
    map_free(&positions);
    sort_costliest_first(&groups);
    return groups;
}

size_t suspects_places(const struct suspects *suspects, struct naming naming, struct place *places,
                       size_t most)
{
    struct buffer groups = group_by(suspects, naming.stacks);
    size_t count = min_u64(BUFFER_COUNT(&groups, struct charged), most);
    for (size_t i = 0; i < count; i++) {
        const struct charged *group = &BUFFER_ITEMS(&groups, struct charged)[i];
        places[i] = (struct place){.cost_ns = group->amount.cost_ns, .count = group->amount.count};
        if (group->stack)
            place_set_stack(&places[i], group->stack);
        if (group->suspect.range)
            snprintf(places[i].range, sizeof places[i].range, "%s",
                     totals_at(naming.ranges, group->suspect.range - 1)->name);
        snprintf(places[i].subject, sizeof places[i].subject, "%s", group->suspect.subject ?: "");
    }
    buffer_free(&groups);
    return count;
}

struct suspect suspects_worst(const struct suspects *suspects)
{
    struct buffer groups = group_by(suspects, NULL);
    struct suspect worst =
        groups.size ? BUFFER_ITEMS(&groups, struct charged)->suspect : (struct suspect){0};
    buffer_free(&groups);
    return worst;
}
