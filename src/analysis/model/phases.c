#include "analysis/model/phases.h"

#include "support/heap.h"

enum {
    MAX_UNRECORDED = 1 << 18
};

const char *const phase_keys[] = {"start_up", "warm_up", "steady", "pause", "end", "not_recorded"};
const char *const phase_texts[] = {"Start-up", "Warm-up and compilation", "Steady state",
                                   "Pauses",   "After the last work",     "Not recorded"};

static struct phase_span *span_at(const struct buffer *spans, size_t position)
{
    return position < BUFFER_COUNT(spans, struct phase_span)
               ? &BUFFER_ITEMS(spans, struct phase_span)[position]
               : NULL;
}

void phases_add_unrecorded(struct phases *phases, uint64_t from_ns, uint64_t to_ns)
{
    if (BUFFER_COUNT(&phases->unrecorded, struct phase_span) < MAX_UNRECORDED)
        *MUST_PUSH(&phases->unrecorded, struct phase_span) =
            (struct phase_span){from_ns, to_ns, PHASE_NOT_RECORDED};
}

static void append(struct phases *phases, enum phase phase, uint64_t to_ns)
{
    if (to_ns <= phases->until_ns)
        return;
    struct phase_span *last =
        span_at(&phases->spans, BUFFER_COUNT(&phases->spans, struct phase_span) - 1);
    if (last && last->phase == phase)
        last->to_ns = to_ns;
    else
        *MUST_PUSH(&phases->spans, struct phase_span) =
            (struct phase_span){phases->until_ns, to_ns, phase};
    phases->until_ns = to_ns;
}

void phases_extend(struct phases *phases, enum phase phase, uint64_t to_ns)
{
    for (const struct phase_span *off;
         (off = span_at(&phases->unrecorded, phases->unrecorded_done)) && off->from_ns < to_ns;
         phases->unrecorded_done++) {
        append(phases, phase, off->from_ns);
        append(phases, PHASE_NOT_RECORDED, off->to_ns);
    }
    append(phases, phase, to_ns);
}

// The first span that ends after that time.
static size_t position_at(const struct phases *phases, uint64_t time_ns)
{
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(&phases->spans, struct phase_span); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (span_at(&phases->spans, middle)->to_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

enum phase phases_at(const struct phases *phases, uint64_t time_ns)
{
    const struct phase_span *span = span_at(&phases->spans, position_at(phases, time_ns));
    return span ? span->phase : PHASE_END;
}

static uint64_t overlap_ns(const struct phases *phases, enum phase phase, uint64_t from_ns,
                           uint64_t to_ns)
{
    uint64_t ns = 0;
    const struct phase_span *span;
    for (size_t i = position_at(phases, from_ns);
         (span = span_at(&phases->spans, i)) && span->from_ns < to_ns; i++)
        ns += span->phase == phase ? min_u64(span->to_ns, to_ns) - max_u64(span->from_ns, from_ns)
                                   : 0;
    return ns;
}

double phases_share(const struct phases *phases, enum phase phase, uint64_t from_ns, uint64_t to_ns)
{
    return from_ns < to_ns
               ? (double)overlap_ns(phases, phase, from_ns, to_ns) / (double)(to_ns - from_ns)
               : phases_at(phases, from_ns) == phase;
}

uint64_t phases_total_ns(const struct phases *phases, enum phase phase)
{
    return overlap_ns(phases, phase, 0, UINT64_MAX);
}

void phases_free(struct phases *phases)
{
    buffer_free(&phases->spans);
    buffer_free(&phases->unrecorded);
}
