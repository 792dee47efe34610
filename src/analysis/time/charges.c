#include "analysis/time/charges.h"

static struct work_charge *charge_at(struct buffer *charges, size_t position)
{
    while (UNLIKELY(BUFFER_COUNT(charges, struct work_charge) <= position))
        MUST_PUSH(charges, struct work_charge);
    return &BUFFER_ITEMS(charges, struct work_charge)[position];
}

static void charge_idle(struct charges *charges, const struct activity *work,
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
}

static void take_event(void *state, const struct model *model, const struct activity *work)
{
    struct charges *charges = state;
    const struct event *call = work->event;
    uint64_t at_ns = call->time_ns - min_u64(call->time_ns, model->process->start_ns);
    if (call->kind != EVENT_OF_CALL || !event_has_effect(call, WORK_EFFECTS) ||
        at_ns < charges->from_ns || (charges->to_ns && at_ns >= charges->to_ns))
        return;
    struct work_charge *charge = work->sighting
                                     ? charge_at(&charges->of_sightings, work->sighting - 1)
                                     : charge_at(&charges->of_groups, call->group);
    calls_seen_take(&charge->calls, work->timing);
    uint64_t idle_ns = min_u64(causes_total(&work->gap), at_ns - charges->from_ns);
    charge->idle_ns += idle_ns;
    const struct verdicts *verdicts = verdicts_on(work);
    for (size_t i = 0; idle_ns && i < verdicts->count; i++)
        charge_idle(charges, work, verdicts->each[i].verdict,
                    verdicts->each[i].share * (double)idle_ns);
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
