// What rules call.
#include "analysis/findings/rule.h"

enum {
    MAX_REPEATS = 1 << 12,
    REPEATS_TO_COUNT = 4
};

#define X(name) &name##_rule,
const struct rule *const rules[] = {RULES(X)};
#undef X

static uint64_t part_ns(const struct activity *now, int part)
{
    return part == CAUSE_COUNT ? now->work_ns : now->gap.ns[part];
}

uint64_t parts_ns(const struct watch *watch, unsigned parts)
{
    uint64_t ns = 0;
    for (; parts; parts &= parts - 1)
        ns += part_ns(watch->now, __builtin_ctz(parts));
    return ns;
}

bool follows_long_pause(const struct watch *watch)
{
    const struct activity *now = watch->now;
    if (LIKELY(parts_ns(watch, GAP(ELSEWHERE)) < LONG_PAUSE_NS))
        return false;
    uint32_t stack =
        now->event->stack ?: sites_likeliest_stack(&watch->model->sites, now->sighting);
    return now->event->effect == API_ENQUEUES_KERNEL ||
           !after_prefix(owner_of(stacks_resolve(watch->model->stacks, stack)).name, "libnccl");
}

struct claim claim(struct watch *watch, struct culprit culprit, unsigned parts, struct cost cost)
{
    const struct activity *now = watch->now;
    uint64_t from_ns =
        parts & ITS_WORK ? now->due_ns : now->due_ns - min_u64(now->due_ns, cost.ns + 1);
    struct claim made = {culprit, (uint8_t)watch->rule, (uint8_t)now->device, .cost = cost,
                         from_ns, from_ns + cost.ns};
    for (; parts && cost.ns; parts &= parts - 1) {
        int part = __builtin_ctz(parts);
        made.rivals |= watch->claimants[part] & ~(1U << watch->rule);
        watch->claimants[part] |= (unsigned)(part_ns(now, part) > 0) << watch->rule;
    }
    return made;
}

void blame(struct watch *watch, struct claim claim)
{
    if (claim.cost.ns || claim.cost.count)
        costs_add(&watch->blame->costs, &claim);
}

void blame_in_streak(struct watch *watch, struct streak *streak, uint64_t least, struct claim claim)
{
    if (++streak->length < least) {
        streak->held[streak->length - 1] = claim;
        return;
    }
    for (uint64_t i = 0; streak->length == least && i + 1 < least; i++)
        blame(watch, streak->held[i]);
    blame(watch, claim);
}

void blame_if_repeated(struct watch *watch, struct claim claim)
{
    struct blame *all = watch->blame;
    uint64_t key = (uintptr_t)claim.culprit.subject * RULE_COUNT + claim.rule +
                   GOLDEN_RATIO * shape_of_size(claim.cost.extra);
    if (!map_get(&all->streak_positions, key)) {
        if (all->streak_positions.count == MAX_REPEATS) {
            map_free(&all->streak_positions);
            all->streaks.size = 0;
        }
        MUST_PUSH(&all->streaks, struct streak);
        must_put(&all->streak_positions, key, all->streak_positions.count + 1);
    }
    blame_in_streak(
        watch,
        &BUFFER_ITEMS(&all->streaks, struct streak)[map_get(&all->streak_positions, key) - 1],
        REPEATS_TO_COUNT, claim);
}

void blame_verdicts(struct watch *watch,
                    bool (*picks)(const struct watch *, const struct verdict *),
                    void (*how)(struct watch *, struct claim))
{
    const struct activity *now = watch->now;
    const struct verdicts *verdicts = verdicts_on(now);
    uint64_t pause_ns = parts_ns(watch, GAP(ELSEWHERE)), count = 1;
    uint32_t rivals = watch->claimants[CAUSE_ELSEWHERE];
    for (size_t i = 0; pause_ns && i < verdicts->count; i++) {
        const struct verdict *verdict = &verdicts->each[i].verdict;
        if (!picks(watch, verdict))
            continue;
        struct cost cost = {totals_whole(verdicts->each[i].share * (double)pause_ns), count,
                            count * is_upload(now) * now->event->bytes};
        struct claim made = claim(watch, culprit_of_gap(watch->model, now, verdict), GAP(ELSEWHERE),
                                  (struct cost){.ns = pause_ns});
        made.cost = cost;
        watch->claimants[CAUSE_ELSEWHERE] = rivals;
        how(watch, made);
        count = 0;
    }
}

static bool is_its_doing(const struct watch *watch, const struct verdict *verdict)
{
    return verdict->doing == rules[watch->rule]->doing;
}

void watch_doing(struct watch *watch)
{
    blame_verdicts(watch, is_its_doing, blame);
}

void explain_count(const struct evidence *evidence, const char *noun, struct buffer *text)
{
    buffer_printf(text, "%s %s", format_count(evidence->total.count).text, noun);
    if (evidence->per_step >= 0.9)
        buffer_printf(text, " (%s a step)", format_count(totals_whole(evidence->per_step)).text);
}

struct short_text mean_cost(const struct evidence *evidence)
{
    return format_duration(evidence->total.ns / max_u64(evidence->total.count, 1));
}

uint64_t mean_extra(const struct evidence *evidence)
{
    return evidence->total.extra / max_u64(evidence->total.count, 1);
}
