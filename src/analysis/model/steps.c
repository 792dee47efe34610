#include "analysis/model/steps.h"

#include "analysis/model/totals.h"
#include "support/set.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_LAUNCH_MARKERS = 4096,
    MAX_MARKERS = MAX_LAUNCH_MARKERS + 1024,
    MOST_POINTS = 2048,
    LEAST_STEPS = 4,
    PLENTY_OF_STEPS = 10,
    // A few kernels over and over are a loop, and a step is more than that.
    LEAST_LAUNCHES = 3
};

struct candidate {
    struct step_summary so_far;
    bool is_named_like_step;
    uint64_t last_ns, last_end_ns, last_launches; // At its latest marker.
    struct causes last_idle;
    uint64_t covered; // Launches inside the range, or in rounds as long as the one before.
    uint64_t last_period, votes;
    struct buffer series;
    unsigned halvings;
    uint64_t durations[STEP_SAMPLES];
};

uint64_t step_key_of_range(const char *name, int tid)
{
    uint64_t key = (uint32_t)tid;
    for (; *name; name++)
        key = isdigit((unsigned char)*name) ? key : (key ^ (uint8_t)*name) * GOLDEN_RATIO + 1;
    return key | UINT64_C(1) << 63;
}

static struct candidate *candidate_for(struct steps *steps, uint64_t key, size_t limit)
{
    struct candidate *candidate = as_pointer(map_get(&steps->by_key, key));
    if (LIKELY(candidate) || steps->by_key.count >= limit)
        return candidate;
    candidate = must_have(calloc(1, sizeof *candidate));
    candidate->so_far.marker_key = key;
    *(void **)must_push(&steps->candidates, sizeof(void *)) = candidate;
    must_put(&steps->by_key, key, (uintptr_t)candidate);
    return candidate;
}

static void add_point(struct candidate *candidate, struct step_point point)
{
    struct step_point *points = BUFFER_ITEMS(&candidate->series, struct step_point);
    uint64_t place = candidate->so_far.samples >> candidate->halvings;
    if (place == MOST_POINTS) {
        for (size_t i = 0; i < MOST_POINTS / 2; i++)
            points[i] = points[2 * i + (points[2 * i + 1].duration_ns > points[2 * i].duration_ns)];
        candidate->series.size /= 2;
        candidate->halvings++;
        place /= 2;
    }
    if (place == BUFFER_COUNT(&candidate->series, struct step_point))
        *(struct step_point *)must_push(&candidate->series, sizeof point) = point;
    else if (point.duration_ns > points[place].duration_ns)
        points[place] = point;
}

static void end_step(const struct steps *steps, struct candidate *candidate, uint64_t time_ns)
{
    struct step_summary *summary = &candidate->so_far;
    uint64_t duration_ns = time_ns - candidate->last_ns;
    uint64_t place =
        summary->samples < STEP_SAMPLES
            ? summary->samples
            : (uint64_t)((__uint128_t)hash_integer(summary->samples) * (summary->samples + 1) >>
                         64);
    if (place < STEP_SAMPLES)
        candidate->durations[place] = duration_ns;

    summary->total_ns += duration_ns;
    struct step step = {summary->count, candidate->last_ns, .duration_ns = duration_ns};
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        step.idle.ns[i] = steps->idle.ns[i] - candidate->last_idle.ns[i];
    causes_add(&summary->idle, &step.idle);
    if (steps->keeps_series)
        add_point(candidate, (struct step_point){step.number, step.start_ns, duration_ns});
    if (summary->samples++ == 0)
        summary->first = step;
    for (size_t i = SLOW_STEPS; i-- > 0 && duration_ns > summary->slowest[i].duration_ns;) {
        if (i + 1 < SLOW_STEPS)
            summary->slowest[i + 1] = summary->slowest[i];
        summary->slowest[i] = step;
    }
}

// Returns the launches since its last marker. The usual number is found by a majority vote.
static uint64_t mark(struct steps *steps, struct candidate *candidate, uint64_t time_ns)
{
    uint64_t period = steps->launches - candidate->last_launches;
    if (candidate->last_ns) {
        end_step(steps, candidate, time_ns);
        if (!candidate->votes)
            candidate->so_far.launches = period;
        candidate->votes += period == candidate->so_far.launches ? 1 : UINT64_MAX;
    }
    candidate->so_far.count++;
    candidate->last_ns = time_ns;
    candidate->last_launches = steps->launches;
    candidate->last_idle = steps->idle;
    return period;
}

void steps_take_range(struct steps *steps, const struct happening *happening, const char *name)
{
    struct candidate *candidate =
        candidate_for(steps, step_key_of_range(name, happening->tid), MAX_MARKERS);
    if (candidate && happening->kind == HAPPENS_RANGE_END) {
        candidate->covered += candidate->last_end_ns <= candidate->last_ns
                                  ? steps->launches - candidate->last_launches
                                  : 0;
        candidate->last_end_ns = happening->time_ns;
    } else if (candidate) {
        if (!candidate->so_far.count) {
            candidate->so_far.is_range = true;
            candidate->so_far.marker_row = happening->row;
            candidate->is_named_like_step =
                strcasestr(name, "step") || strcasestr(name, "iter") || strcasestr(name, "batch");
        }
        mark(steps, candidate, happening->time_ns);
    }
}

void steps_take_launch(struct steps *steps, const struct happening *launch)
{
    struct candidate *candidate = candidate_for(steps, launch->shape, MAX_LAUNCH_MARKERS);
    if (candidate) {
        uint64_t period = mark(steps, candidate, launch->time_ns);
        uint64_t change =
            max_u64(period, candidate->last_period) - min_u64(period, candidate->last_period);
        candidate->covered += 20 * change <= period ? period : 0;
        candidate->last_period = period;
        candidate->so_far.marker_row = launch->group;
    }
    steps->launches++;
}

#define EACH_CANDIDATE(name, steps)                                                                \
    for (struct candidate **each = BUFFER_ITEMS(&(steps)->candidates, struct candidate *), *name;  \
         each && (uint8_t *)each < (steps)->candidates.data + (steps)->candidates.size &&          \
         (name = *each);                                                                           \
         each++)

void steps_interrupt(struct steps *steps)
{
    EACH_CANDIDATE(candidate, steps)
        candidate->last_ns = 0;
}

static double coverage(const struct steps *steps, const struct candidate *candidate)
{
    return candidate->so_far.count >= LEAST_STEPS && candidate->so_far.samples
               ? (double)candidate->covered / (double)max_u64(steps->launches, 1)
               : 0;
}

static struct candidate *best_range(const struct steps *steps)
{
    struct candidate *best = NULL;
    double best_score = 0;
    EACH_CANDIDATE(candidate, steps) {
        double covered = coverage(steps, candidate);
        double score = covered + candidate->is_named_like_step +
                       0.1 * (candidate->so_far.count >= PLENTY_OF_STEPS);
        if (candidate->so_far.is_range && covered >= (candidate->is_named_like_step ? 0.5 : 0.7) &&
            score > best_score) {
            best = candidate;
            best_score = score;
        }
    }
    return best;
}

// Layers repeat within a step, and logging comes every so many steps. The step's own period is the
// one that the most different launches share.
static struct candidate *best_launch(const struct steps *steps)
{
    double least = 0.5;
    EACH_CANDIDATE(candidate, steps)
        if (!candidate->so_far.is_range && 0.8 * coverage(steps, candidate) > least)
            least = 0.8 * coverage(steps, candidate);
    struct map sharers = {0};
    struct candidate *best = NULL;
    for (int pass = 0; pass < 2; pass++) {
        EACH_CANDIDATE(candidate, steps) {
            uint64_t period = candidate->so_far.launches, count = map_get(&sharers, period);
            if (candidate->so_far.is_range || coverage(steps, candidate) < least ||
                period < LEAST_LAUNCHES)
                continue;
            if (pass == 0)
                must_put(&sharers, period, count + 1);
            else if (!best || count > map_get(&sharers, best->so_far.launches))
                best = candidate;
        }
    }
    map_free(&sharers);
    return best;
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

struct step_summary steps_finish(struct steps *steps)
{
    struct candidate *best = best_range(steps) ?: best_launch(steps);
    struct step_summary summary = {0};
    if (best) {
        size_t count = min_u64(best->so_far.samples, STEP_SAMPLES);
        qsort(best->durations, count, sizeof *best->durations, compare_numbers);
        summary = best->so_far;
        steps->series = best->series;
        best->series = (struct buffer){0};
        summary.low_quartile_ns = best->durations[count / 4];
        summary.median_ns = best->durations[(count - 1) / 2];
        summary.high_quartile_ns = best->durations[count * 3 / 4];
    }
    EACH_CANDIDATE(candidate, steps) {
        buffer_free(&candidate->series);
        free(candidate);
    }
    buffer_free(&steps->candidates);
    map_free(&steps->by_key);
    return summary;
}

// Three standard errors, each 1.25 standard deviations over the root of the count. The quartiles
// are 1.35 of those apart.
uint64_t steps_median_error_ns(const struct step_summary *steps)
{
    double spread = (double)(steps->high_quartile_ns - steps->low_quartile_ns);
    return totals_whole(2.8 * spread /
                        sqrt((double)max_u64(min_u64(steps->samples, STEP_SAMPLES), 1)));
}
