#include "analysis/model/samples.h"

#include "analysis/stacks/owners.h"
#include "support/heap.h"

#include <stdlib.h>

enum {
    MOST_HELD = 1 << 16,
    // Traits of a stack, above its enum doing.
    WAITS_FOR_OTHERS = 1 << 8,
    HAS_USERS_LINE = 1 << 9
};

// Longer ones nearly always hold a sample, unless the sampler was held up.
#define LONGEST_SHORT_GAP_NS (50 * NS_PER_MS)

// Samples that were taken together, by their numbers.
struct moment {
    const struct samples *samples;
    uint64_t first, end;
};

static const struct event *sample_at(const struct samples *samples, uint64_t number)
{
    return &samples->recent[number % REMEMBERED_SAMPLES];
}

static const struct event *find(struct moment moment, int tid, unsigned flags)
{
    for (uint64_t number = moment.first; number < moment.end; number++) {
        const struct event *sample = sample_at(moment.samples, number);
        if (flags ? (sample->flags & flags) != 0 : sample->tid == tid)
            return sample;
    }
    return NULL;
}

static unsigned traits_of(struct sample_context context, uint32_t id)
{
    uint64_t traits = map_get(&context.samples->doings, id);
    if (!traits) {
        const struct stack *stack = stacks_resolve(context.stacks, id);
        traits = doing_of_stack(stack) | (stack_waits_for_others(stack) ? WAITS_FOR_OTHERS : 0) |
                 (innermost_users_frame(stack) ? HAS_USERS_LINE : 0);
        must_put(&context.samples->doings, id, traits);
    }
    return (unsigned)traits;
}

static enum doing doing_of_frames(struct sample_context context, const struct event *sample)
{
    return traits_of(context, sample->stack) % WAITS_FOR_OTHERS;
}

void samples_take(struct sample_context context, const struct catalog *catalog,
                  const struct event *sample)
{
    struct samples *samples = context.samples;
    samples->recent = samples->recent ?: must_have(calloc(REMEMBERED_SAMPLES, sizeof *sample));
    samples->recent[samples->count++ % REMEMBERED_SAMPLES] = *sample;
    samples->has_stacks |= sample->stack != 0;
    samples->is_training |=
        after_prefix(totals_at(&catalog->threads, sample->row)->name, "pt_autograd") != NULL;
    if (sample->stack && sample->tid == context.pid) {
        bool evaluates = doing_of_frames(context, sample) == DOING_EVALUATION;
        samples->has_left_evaluation |=
            samples->has_evaluated && doing_of_frames(context, sample) == DOING_OTHER;
        samples->has_evaluated |= evaluates;
    }
}

static struct verdict verdict_on(const struct event *sample, enum doing doing)
{
    return (struct verdict){sample->stack, sample->row, (uint8_t)doing, (uint8_t)sample->state};
}

static enum doing doing_of(struct sample_context context, const struct event *sample)
{
    if (sample->state == THREAD_COLLECTING)
        return DOING_GARBAGE;
    if (sample->state == THREAD_WANTS_CORE)
        return DOING_STARVED;
    // In a job that does nothing else, evaluation is the work itself. And the first is a warm-up.
    enum doing doing = doing_of_frames(context, sample);
    return doing == DOING_EVALUATION && !context.samples->has_left_evaluation ? DOING_OTHER : doing;
}

// A thread such as autograd's works for another. This is the likeliest one whose stack has the
// trait, or has any frames if that is zero. NULL if there is none.
static const struct event *master_of(struct sample_context context, struct moment moment, int tid,
                                     unsigned trait)
{
    const int choices[] = {tid, context.samples->launchers[0], context.samples->launchers[1],
                           context.pid};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        const struct event *choice = find(moment, choices[i], 0);
        if (choice && choice->stack && (traits_of(context, choice->stack) & trait) == trait)
            return choice;
    }
    return NULL;
}

// It waits for a thread that is busy, or else for something from outside. A job that trains has no
// requests to wait for.
static struct verdict judge_wait(struct sample_context context, struct moment moment,
                                 const struct event *waiter, enum doing doing)
{
    for (uint64_t number = moment.first; waiter->stack && number < moment.end; number++) {
        const struct event *other = sample_at(moment.samples, number);
        bool is_busy = other->state != THREAD_SLEEPING && other->state != THREAD_WANTS_INPUT &&
                       other->state != THREAD_UNKNOWN;
        if (other->stack && (is_busy || doing_of_frames(context, other) == DOING_DATA))
            return verdict_on(other, doing_of(context, other));
    }
    return verdict_on(waiter, context.samples->is_training ? doing : DOING_IDLE);
}

static struct verdict judge(struct sample_context context, struct moment moment, int tid)
{
    const struct event *own = find(moment, tid, 0);
    const struct event *master = master_of(context, moment, tid, 0) ?: own ?: find(moment, context.pid, 0);
    if (!master)
        return (struct verdict){0};
    const struct event *holder = find(moment, 0, HOLDS_GIL);
    bool wants_gil = master->state == THREAD_WANTS_GIL || (own && own->state == THREAD_WANTS_GIL);
    if (wants_gil && holder && holder != master)
        return verdict_on(holder, holder->state == THREAD_COLLECTING ? DOING_GARBAGE : DOING_GIL);
    enum doing doing = doing_of(context, master);
    bool waits = master->state == THREAD_WANTS_INPUT ||
                 (master->state == THREAD_SLEEPING &&
                  (traits_of(context, master->stack) & WAITS_FOR_OTHERS));
    bool is_starved = own && own->state == THREAD_WANTS_CORE;
    if (waits && !is_starved && (doing == DOING_OTHER || doing == DOING_EVALUATION))
        return judge_wait(context, moment, master, doing);
    struct verdict verdict =
        is_starved ? verdict_on(own, DOING_STARVED) : verdict_on(master, doing);
    verdict.stack = (master_of(context, moment, tid, HAS_USERS_LINE) ?: master)->stack;
    return verdict;
}

// When there is no room, a verdict joins the last one of its kind, or else the last of all.
static void add_share(struct verdicts *verdicts, struct verdict verdict, double share)
{
    struct part *akin = &verdicts->each[MOST_VERDICTS - 1];
    for (struct part *part = verdicts->each; part < verdicts->each + verdicts->count; part++) {
        if (part->verdict.doing != verdict.doing)
            continue;
        akin = part;
        if (part->verdict.stack == verdict.stack && part->verdict.state == verdict.state) {
            part->share += share;
            return;
        }
    }
    if (verdicts->count < MOST_VERDICTS)
        *(akin = &verdicts->each[verdicts->count++]) = (struct part){.verdict = verdict};
    akin->share += share;
}

// Each moment stands for the time that is nearer to it than to any other.
void samples_judge(struct sample_context context, int tid, uint64_t from_ns, uint64_t to_ns,
                   struct verdicts *out)
{
    const struct samples *samples = context.samples;
    uint64_t oldest = samples->count - min_u64(samples->count, REMEMBERED_SAMPLES);
    uint64_t until_ns = to_ns;
    out->count = 0;
    for (struct moment moment = {samples, samples->count, 0}; moment.first > oldest;) {
        uint64_t time_ns = sample_at(samples, moment.first - 1)->time_ns;
        if (time_ns <= from_ns || from_ns >= to_ns)
            break;
        moment.end = moment.first;
        while (moment.first > oldest && sample_at(samples, moment.first - 1)->time_ns == time_ns)
            moment.first--;
        if (time_ns > to_ns)
            continue;
        uint64_t before_ns =
            moment.first > oldest ? sample_at(samples, moment.first - 1)->time_ns : 0;
        uint64_t since_ns = before_ns > from_ns ? before_ns + (time_ns - before_ns) / 2 : from_ns;
        add_share(out, judge(context, moment, tid),
                  (double)(until_ns - since_ns) / (double)(to_ns - from_ns));
        until_ns = since_ns;
    }
}

static uint64_t word_of(struct verdict verdict)
{
    return (uint64_t)verdict.stack << 32 | verdict.name << 12 | verdict.state << 6 | verdict.doing;
}

void samples_judge_gap(struct sample_context context, int tid, uint64_t from_ns, uint64_t to_ns,
                       uint32_t site, struct verdicts *out)
{
    struct map *held = &context.samples->held;
    samples_judge(context, tid, from_ns, to_ns, out);
    if (to_ns - from_ns > LONGEST_SHORT_GAP_NS)
        return;
    // Some things strike anywhere. So they also stand for gaps at sites that have had no sample.
    uint64_t length = shape_of_size(to_ns - from_ns) / 2, key = (uint64_t)site << 8 | length;
    uint64_t known = map_get(held, key);
    bool is_pause = to_ns - from_ns >= PAUSE_NS;
    if (out->count && held->count < MOST_HELD) {
        struct verdict drawn = out->each[to_ns % out->count].verdict;
        if (!known && is_pause && drawn.doing >= DOING_GARBAGE)
            must_put(held, length, word_of(drawn));
        else if (!known && is_pause)
            map_remove(held, length);
        if (drawn.doing)
            must_put(held, key, word_of(drawn));
    } else if (!out->count && (known = known ?: (is_pause ? map_get(held, length) : 0))) {
        struct verdict verdict = {(uint32_t)(known >> 32), (uint32_t)known >> 12, known % 64,
                                  known / 64 % 64};
        add_share(out, verdict, 1);
    }
}

void samples_free(struct samples *samples)
{
    free(samples->recent);
    map_free(&samples->doings);
    map_free(&samples->held);
}
