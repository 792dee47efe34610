#include "analysis/memory/pool_growth.h"

enum {
    MOST_LAYERS = 256,
    // A million sizes in random order would set about 14 records.
    LEAST_LENGTHENINGS = 24,
    LEAST_REPLACEMENTS = 8,
    // The closer look follows at least an eighth of a leak, once it has begun.
    MOST_UNSAMPLED_TIMES = 32
};

static bool has_site(const struct replay *replay, unsigned device,
                     bool (*is_wanted)(const struct replayed_site *))
{
    BUFFER_FOR_EACH(const struct replayed_site, site, &replay->sites)
        if (site->is_defined && site->device == device && is_wanted(site))
            return true;
    return false;
}

static bool is_lack(const struct replayed_site *site)
{
    return site->kind == KIND_out_of_memory && !site->call[0];
}

static bool is_rest(const struct replayed_site *site)
{
    return site->is_rest;
}

// How many frames lie outside the outermost call of a model or of its making, with that one.
static size_t depth_of_outer_call(const struct stack *stack, bool counts_forward)
{
    for (size_t depth = 1; depth <= stack->count; depth++) {
        const char *function = stack->frames[stack->count - depth]->function;
        if (strcmp(function, "_apply") == 0 || strcmp(function, "from_pretrained") == 0 ||
            strcmp(function, "__init__") == 0 ||
            (counts_forward && strcmp(function, "forward") == 0))
            return depth;
    }
    return 0;
}

// Weights and activations pile up layer by layer, as a leak does step by step. But then the program
// allocates nowhere else meanwhile.
static bool is_within_one_call(const struct leaks *leaks, const struct tensor_line *line,
                               bool ran_out, uint64_t since_ns)
{
    const struct stack *own = line->stack;
    size_t depth = depth_of_outer_call(own, ran_out && line->most_count <= MOST_LAYERS);
    BUFFER_FOR_EACH(const struct replayed_site, site, &leaks->replay.sites) {
        if (!depth || site->kind != KIND_tensor || site->is_rest || site->last_made_ns < since_ns)
            continue;
        const struct stack *other = stacks_resolve(leaks->stacks, site->stack);
        if (other->count < depth ||
            memcmp(other->frames + other->count - depth, own->frames + own->count - depth,
                   depth * sizeof(void *)) != 0)
            return false;
    }
    return depth;
}

// Where only some are followed, their number may peak at any time.
static bool keeps_same_few_blocks(const struct tensor_line *line, uint64_t middle_ns)
{
    return line->most_count_ns < middle_ns ||
           (line->lengthenings >= LEAST_LENGTHENINGS &&
            line->made_count >= LEAST_REPLACEMENTS * line->most_count);
}

bool pool_growth_is_real(const struct leaks *leaks, const struct tensor_line *line,
                         const struct growth *growth)
{
    const struct replay *replay = &leaks->replay;
    uint64_t middle_ns = growth->since_ns + (replay->last_work_ns - growth->since_ns) / 2;
    bool ran_out = has_site(replay, line->device, is_lack);
    // As a decoder's cache: the same few blocks, ever longer, until the program is done with them.
    if (!ran_out && keeps_same_few_blocks(line, middle_ns) &&
        line->unfreed_bytes < growth->value / 2)
        return false;
    // Followed blocks may only be taking the place of others that were not.
    if (has_site(replay, line->device, is_rest) &&
        trend_usual_rate(&replay->pools[line->device].trend, growth->since_ns,
                         replay->last_work_ns) < growth->per_second / 4)
        return false;
    return !is_within_one_call(leaks, line, ran_out, middle_ns);
}

static bool is_line_in(const struct rising *rising, const struct replayed_site *rest)
{
    return rising->leak.kind == KIND_tensor && rising->device == rest->device;
}

// With no line, it must show in the total, in the rest, and in what the program leaves behind.
static struct growth growth_of_rest(const struct replay *replay, const struct replayed_site *rest,
                                    struct growth total)
{
    double seconds = (double)(replay->last_work_ns - total.since_ns) / 1e9;
    double unfreed =
        (double)tally_less(rest->tallies[CHANGE_MADE], rest->tallies[CHANGE_FREED]).bytes;
    total.is_steady &=
        total.per_second > 0 &&
        trend_usual_rate(rest->trend, total.since_ns, replay->last_work_ns) >
            total.per_second / 2 &&
        (unfreed > total.per_second * seconds / 2 || has_site(replay, rest->device, is_lack));
    return total;
}

struct growth pool_growth_share(struct leaks *leaks, size_t first, const struct replayed_site *rest)
{
    const struct replay *replay = &leaks->replay;
    const struct trend *trend = &replay->pools[rest->device].trend;
    struct rising *risings = BUFFER_ITEMS(&leaks->risings, struct rising);
    size_t end = BUFFER_COUNT(&leaks->risings, struct rising);
    struct growth total = trend_judge(&trend, 1, replay->recorded_from_ns, replay->last_work_ns);
    double sampled = 0;
    for (size_t i = first; i < end; i++) {
        sampled += is_line_in(&risings[i], rest) ? risings[i].growth.per_second : 0;
        if (is_line_in(&risings[i], rest))
            total.since_ns =
                max_u64(total.is_steady ? total.since_ns : 0, risings[i].growth.since_ns);
    }
    total.per_second = trend_usual_rate(trend, total.since_ns, replay->last_work_ns);
    bool is_explained = total.per_second <= MOST_UNSAMPLED_TIMES * sampled;
    for (size_t i = first; i < end && total.per_second > sampled; i++) {
        if (!is_line_in(&risings[i], rest))
            continue;
        risings[i].most_per_second += total.per_second - sampled;
        if (is_explained && total.is_steady)
            risings[i].growth.per_second *= total.per_second / sampled;
    }
    total.per_second -= sampled;
    return is_explained ? (struct growth){0} : growth_of_rest(replay, rest, total);
}
