#include "analysis/model/history.h"

#include "support/heap.h"

enum {
    MOST_SAMPLES = 1 << 14
};

static size_t sample_count(const struct history *history)
{
    return BUFFER_COUNT(&history->samples, struct history_sample);
}

void history_thin(struct history *history, size_t most)
{
    struct history_sample *samples = BUFFER_ITEMS(&history->samples, struct history_sample);
    while (sample_count(history) > most && history->resolution_ns < UINT64_MAX / 2) {
        history->resolution_ns *= 2;
        size_t count = sample_count(history), kept = 1;
        for (size_t i = 1; i < count; i++)
            if (i + 1 == count ||
                samples[i + 1].time_ns - samples[kept - 1].time_ns >= history->resolution_ns)
                samples[kept++] = samples[i];
        history->samples.size = kept * sizeof *samples;
    }
}

static void add_sample(struct history *history, uint64_t time_ns)
{
    history->latest.time_ns = history->sampled_ns = time_ns;
    *MUST_PUSH(&history->samples, struct history_sample) = history->latest;
}

void history_sample(struct history *history, uint64_t from_ns)
{
    history->resolution_ns = history->resolution_ns ?: NS_PER_US;
    if (sample_count(history) >= MOST_SAMPLES)
        history_thin(history, MOST_SAMPLES * 3 / 4);
    uint64_t last_ns = history->latest.time_ns;
    if (last_ns > history->sampled_ns && from_ns - last_ns >= history->resolution_ns)
        add_sample(history, last_ns);
    if (from_ns > history->sampled_ns || !sample_count(history))
        add_sample(history, from_ns);
}

static struct history_sample sums_until(const struct history *history, uint64_t time_ns)
{
    const struct history_sample *samples = BUFFER_ITEMS(&history->samples, struct history_sample);
    size_t count = sample_count(history), low = 0;
    if (!count || time_ns >= history->latest.time_ns)
        return history->latest;
    if (time_ns <= samples->time_ns)
        return *samples;
    for (size_t high = count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(samples[middle].time_ns <= time_ns ? &low : &high) = middle;
    }
    struct history_sample at = samples[low];
    const struct history_sample *next = low + 1 < count ? &samples[low + 1] : &history->latest;
    for (size_t i = 0; i < HISTORY_COLUMNS; i++)
        at.sums[i] += (uint64_t)((__uint128_t)(next->sums[i] - at.sums[i]) *
                                 (time_ns - at.time_ns) / (next->time_ns - at.time_ns));
    return at;
}

struct history_sample history_between(const struct history *history, uint64_t from_ns,
                                      uint64_t to_ns)
{
    struct history_sample before = sums_until(history, from_ns),
                          between = sums_until(history, max_u64(from_ns, to_ns));
    for (size_t i = 0; i < HISTORY_COLUMNS; i++)
        between.sums[i] -= before.sums[i];
    return between;
}
