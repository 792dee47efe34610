#include "analysis/time/charges.h"

static struct work_charge *charge_at(struct buffer *charges, size_t position)
{
    while (UNLIKELY(BUFFER_COUNT(charges, struct work_charge) <= position))
        MUST_PUSH(charges, struct work_charge);
    return &BUFFER_ITEMS(charges, struct work_charge)[position];
}

// It returns the charge's position.
static size_t charge_idle(struct charges *charges, const struct activity *work,
                          struct verdict verdict, double ns)
{
    struct idle_charge idle = {verdict.stack, verdict.stack ? 0 : work->sighting, verdict.doing, 0};
    uint64_t key = ((uint64_t)idle.stack << 32 | idle.sighting) * DOING_COUNT + idle.doing;
    uint64_t position = map_get(&charges->sample_positions, key);
    if (UNLIKELY(!position)) {
        *MUST_PUSH(&charges->of_samples, struct idle_charge) = idle;
        must_put(&charges->sample_positions, key, position = charges->sample_positions.count + 1);
    }
    BUFFER_ITEMS(&charges->of_samples, struct idle_charge)[position - 1].ns += ns;
    return position - 1;
}

static void take_event(void *state, const struct model *model, const struct activity *work)
{
    struct charges *charges = state;
    const struct event *call = work->event;
    uint64_t at_ns = call->time_ns - min_u64(call->time_ns, model->process->start_ns);
    if (call->kind != EVENT_OF_CALL || !event_has_effect(call, WORK_EFFECTS))
        return;
    struct work_charge *charge = work->sighting
                                     ? charge_at(&charges->of_sightings, work->sighting - 1)
                                     : charge_at(&charges->of_groups, call->group);
    uint64_t until_ns = min_u64(at_ns, charges->to_ns ?: UINT64_MAX),
             since_ns = max_u64(at_ns - min_u64(at_ns, causes_total(&work->gap)), charges->from_ns);
    if (at_ns >= charges->from_ns && (!charges->to_ns || at_ns < charges->to_ns))
        calls_seen_take(&charge->calls, work->timing);
    if (since_ns >= until_ns)
        return;
    charge->idle_ns += until_ns - since_ns;
    const struct verdicts *verdicts = verdicts_on(work);
    for (size_t i = 0; i < verdicts->count; i++) {
        double share = verdicts->each[i].share;
        size_t position = charge_idle(charges, work, verdicts->each[i].verdict,
                                      share * (double)(until_ns - since_ns));
        if (charges->tell)
            charges->tell(charges->listener, position, since_ns, until_ns, share);
    }
}

static void release(void *state, struct model *model)
{
    (void)model;
    struct charges *charges = state;
    buffer_free(&charges->of_sightings);
    buffer_free(&charges->of_groups);
    buffer_free(&charges->of_samples);
    map_free(&charges->sample_positions);
}

struct pass charges_pass(struct charges *charges)
{
    return (struct pass){charges, READS_EVENTS, .event = take_event, .release = release};
}

void idle_charge_share(const struct idle_charge *idle, const struct model *model,
                       void (*take)(void *context, const struct share *share), void *context)
{
    if (idle->stack)
        take(context, &(struct share){idle->stack, .fraction = 1});
    else
        estimate_shares(model->catalog, &model->sites, idle->sighting, NO_GROUP,
                        &(struct calls_seen){0}, take, context);
}
