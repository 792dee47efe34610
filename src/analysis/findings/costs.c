#include "analysis/findings/costs.h"

#include "analysis/stacks/owners.h"

#include <stdio.h>

enum {
    MAX_CLAIMS = 1 << 17,
    MAX_CULPRITS = 1 << 14,
    // Finding lines is slow, and the cheapest culprits change nothing.
    MOST_RESOLVED = 2048
};

struct charged {
    struct culprit culprit;
    struct cost cost;
    const struct stack *stack;
    size_t order;
};

struct culprit culprit_of_gap(const struct model *model, const struct activity *work,
                              const struct verdict *verdict)
{
    struct culprit culprit = culprit_of(work);
    culprit.last_sighting = work->last_sighting;
    if (!verdict || !verdict->doing)
        return culprit;
    const char *thread = totals_at(&model->catalog->threads, verdict->name)->name;
    if (verdict->stack)
        culprit = (struct culprit){thread, .stack = verdict->stack};
    culprit.detail = thread;
    culprit.state = verdict->state;
    return culprit;
}

static uint64_t key_of_culprit(struct culprit culprit)
{
    uint64_t calls = (uint64_t)culprit.sighting << 36 | (uint64_t)culprit.last_sighting << 4;
    return hash_integer((uintptr_t)culprit.subject + hash_integer(calls | culprit.state)) +
           ((uint64_t)culprit.stack << 32 | culprit.range);
}

static uint64_t key_of(const struct claim *claim)
{
    return key_of_culprit(claim->culprit) +
           GOLDEN_RATIO *
               ((uint64_t)claim->rivals << 16 | (uint64_t)claim->rule << 8 | claim->device);
}

static void put(struct costs *costs, struct claim claim)
{
    uint64_t position = map_get(&costs->latest, key_of(&claim));
    if (UNLIKELY(!position && costs->latest.count >= MAX_CULPRITS)) {
        claim.culprit = (struct culprit){"(others)", .detail = ""};
        position = map_get(&costs->latest, key_of(&claim));
    }
    struct claim *latest =
        position ? &BUFFER_ITEMS(&costs->claims, struct claim)[position - 1] : NULL;
    if (latest && max_u64(claim.to_ns, latest->to_ns) - min_u64(claim.from_ns, latest->from_ns) <=
                      costs->resolution_ns) {
        cost_add(&latest->cost, claim.cost);
        latest->from_ns = min_u64(latest->from_ns, claim.from_ns);
        latest->to_ns = max_u64(latest->to_ns, claim.to_ns);
        return;
    }
    *MUST_PUSH(&costs->claims, struct claim) = claim;
    must_put(&costs->latest, key_of(&claim), BUFFER_COUNT(&costs->claims, struct claim));
}

void costs_add(struct costs *costs, const struct claim *claim)
{
    put(costs, *claim);
    if (LIKELY(BUFFER_COUNT(&costs->claims, struct claim) < MAX_CLAIMS))
        return;
    while (BUFFER_COUNT(&costs->claims, struct claim) > MAX_CLAIMS / 2 &&
           costs->resolution_ns < UINT64_MAX) {
        struct costs finer = *costs;
        *costs = (struct costs){.resolution_ns = finer.resolution_ns < UINT64_MAX / 4
                                                     ? 4 * finer.resolution_ns + PAUSE_NS
                                                     : UINT64_MAX};
        BUFFER_FOR_EACH(const struct claim, each, &finer.claims)
            put(costs, *each);
        costs_free(&finer);
    }
}

void costs_free(struct costs *costs)
{
    buffer_free(&costs->claims);
    map_free(&costs->latest);
    costs->resolution_ns = 0;
}

static int compare_costs(const void *a, const void *b)
{
    const struct charged *first = a, *second = b;
    return (first->cost.ns < second->cost.ns) - (first->cost.ns > second->cost.ns)
           ?: (first->cost.count < second->cost.count) - (first->cost.count > second->cost.count)
           ?: (first->order > second->order) - (first->order < second->order);
}

// Each sum keeps its first member's names.
static void add_charge(struct buffer *sums, struct map *positions, uint64_t key,
                       struct charged charged)
{
    uint64_t position = map_get(positions, key);
    if (position && sums->data) {
        cost_add(&BUFFER_ITEMS(sums, struct charged)[position - 1].cost, charged.cost);
        return;
    }
    charged.order = positions->count;
    *MUST_PUSH(sums, struct charged) = charged;
    must_put(positions, key, positions->count + 1);
}

// By line if there is a model, and else by subject. The costliest come first.
static struct buffer add_up(const struct buffer *claims, const struct model *model)
{
    struct buffer culprits = {0}, sums = {0};
    struct map positions = {0};
    BUFFER_FOR_EACH(const struct claim, claim, claims)
        add_charge(&culprits, &positions, key_of_culprit(claim->culprit),
                   (struct charged){claim->culprit, .cost = claim->cost});
    map_free(&positions);
    BUFFER_SORT(&culprits, struct charged, compare_costs);
    size_t resolved = 0;
    BUFFER_FOR_EACH(struct charged, each, &culprits) {
        uint32_t stack = each->culprit.stack;
        if (model && !stack)
            stack = sites_likeliest_stack(&model->sites, each->culprit.sighting);
        if (model && stack && resolved++ < MOST_RESOLVED)
            each->stack = stacks_resolve(model->stacks, stack);
        const struct source_frame *line = each->stack ? innermost_users_frame(each->stack) : NULL;
        add_charge(&sums, &positions,
                   line ? (uintptr_t)line
                        : hash_integer((uintptr_t)each->culprit.subject) +
                              (model ? each->culprit.range : 0),
                   *each);
    }
    buffer_free(&culprits);
    map_free(&positions);
    BUFFER_SORT(&sums, struct charged, compare_costs);
    return sums;
}

size_t claims_places(const struct buffer *claims, const struct model *model, struct place *places,
                     size_t most, const struct stack **first_stack)
{
    struct buffer sums = add_up(claims, model);
    size_t count = min_u64(BUFFER_COUNT(&sums, struct charged), most);
    for (size_t i = 0; i < count; i++) {
        const struct charged *sum = &BUFFER_ITEMS(&sums, struct charged)[i];
        places[i] = (struct place){
            .cost_ns = sum->cost.ns, .count = sum->cost.count, .state = sum->culprit.state};
        uint32_t before = sites_likeliest_stack(&model->sites, sum->culprit.last_sighting);
        place_frame_set(&places[i].before_gap,
                        innermost_users_frame(stacks_resolve(model->stacks, before)));
        if (first_stack && i == 0)
            *first_stack = sum->stack;
        if (sum->stack)
            place_set_stack(&places[i], sum->stack);
        if (sum->culprit.range)
            snprintf(places[i].range, sizeof places[i].range, "%s",
                     catalog_row(model->catalog, TABLE_RANGES, sum->culprit.range - 1)->name);
        snprintf(places[i].subject, sizeof places[i].subject, "%s", sum->culprit.subject ?: "");
    }
    buffer_free(&sums);
    return count;
}

struct culprit claims_worst(const struct buffer *claims)
{
    struct buffer sums = add_up(claims, NULL);
    struct culprit worst =
        sums.size ? BUFFER_ITEMS(&sums, struct charged)->culprit : (struct culprit){0};
    buffer_free(&sums);
    return worst;
}
