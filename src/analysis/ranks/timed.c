#include "analysis/ranks/timed.h"

enum {
    MOST_SAMPLES = 2048,
    MOST_SPANS = 4096
};

struct span {
    uint64_t from_ns, to_ns;
};

struct running {
    struct rank_sample sample;
    unsigned device;
};

static bool survives(const struct rank_sample *sample, unsigned halvings)
{
    uint64_t luck = hash_integer(~sample->sequence * GOLDEN_RATIO + sample->channel.communicator);
    return halvings < 64 && (luck & ((UINT64_C(1) << halvings) - 1)) == 0;
}

static void keep(struct timed_collectives *timed, const struct rank_sample *sample)
{
    if (sample->count && survives(sample, timed->halvings))
        *MUST_PUSH(&timed->samples, struct rank_sample) = *sample;
    while (timed->samples.size > MOST_SAMPLES * sizeof *sample) {
        size_t kept = 0;
        timed->halvings++;
        BUFFER_FOR_EACH(const struct rank_sample, each, &timed->samples)
            if (survives(each, timed->halvings))
                BUFFER_ITEMS(&timed->samples, struct rank_sample)[kept++] = *each;
        timed->samples.size = kept * sizeof *sample;
    }
}

static void settle(struct timed_collectives *timed, uint64_t now_ns)
{
    size_t left = 0;
    bool is_full = timed->running.size >= MOST_SAMPLES * sizeof(struct running);
    BUFFER_FOR_EACH(struct running, each, &timed->running) {
        if (is_full || each->sample.start_ns + each->sample.ns <= now_ns)
            keep(timed, &each->sample);
        else
            BUFFER_ITEMS(&timed->running, struct running)[left++] = *each;
    }
    timed->running.size = left * sizeof(struct running);
}

static void hide(struct rank_sample *sample, struct span work)
{
    uint64_t to_ns = min_u64(work.to_ns, sample->start_ns + sample->ns);
    uint64_t hidden_ns = to_ns - min_u64(to_ns, max_u64(work.from_ns, sample->start_ns));
    sample->exposed_ns -= min_u64(sample->exposed_ns, hidden_ns);
}

void timed_collectives_add(struct timed_collectives *timed, struct rank_sample sample,
                           const struct activity *launch)
{
    settle(timed, launch->event->time_ns);
    if (!collective_is_chosen(sample.channel.communicator, sample.sequence))
        return;
    sample.start_ns = launch->timing->start_ns;
    sample.exposed_ns = sample.ns = launch->timing->end_ns - sample.start_ns;
    BUFFER_FOR_EACH(const struct span, work, &timed->other_work[launch->device])
        hide(&sample, *work);
    *MUST_PUSH(&timed->running, struct running) = (struct running){sample, launch->device};
}

void timed_collectives_withdraw(struct timed_collectives *timed, const struct rank_sample *sample)
{

    BUFFER_FOR_EACH(struct running, each, &timed->running)
        if (each->sample.sequence == sample->sequence &&
            channel_hash(each->sample.channel) == channel_hash(sample->channel))
            each->sample.count = 0;
}

void timed_collectives_take_other_work(struct timed_collectives *timed, const struct activity *work)
{
    uint64_t to_ns = work->stream->until_ns, now_ns = work->event->time_ns;
    struct buffer *spans = &timed->other_work[work->device];
    if (to_ns >= NOT_KNOWN_NS)
        return;
    // Only what lies past the work so far is new, so streams that overlap count once.
    struct span last = {0};
    if (spans->size)
        last = BUFFER_ITEMS(spans, struct span)[BUFFER_COUNT(spans, struct span) - 1];
    struct span span = {max_u64(to_ns - min_u64(to_ns, work->work_ns), last.to_ns), to_ns};
    if (span.from_ns >= span.to_ns)
        return;
    if (last.to_ns <= now_ns)
        spans->size = 0;
    else if (spans->size >= MOST_SPANS * sizeof span)
        buffer_consume(spans, spans->size / 2);
    *MUST_PUSH(spans, struct span) = span;
    settle(timed, now_ns);
    BUFFER_FOR_EACH(struct running, each, &timed->running)
        if (each->device == work->device)
            hide(&each->sample, span);
}

struct buffer timed_collectives_finish(struct timed_collectives *timed, const struct phases *phases)
{
    settle(timed, UINT64_MAX);
    BUFFER_FOR_EACH(struct rank_sample, sample, &timed->samples) {
        sample->weight = collective_period(sample->sequence) << timed->halvings % 64;
        sample->is_steady = phases_at(phases, sample->start_ns) == PHASE_STEADY;
    }
    buffer_free(&timed->running);
    for (size_t i = 0; i < MAX_DEVICES; i++)
        buffer_free(&timed->other_work[i]);
    return timed->samples;
}
