// Chooses among the markers. Each is judged from where it first repeats, since whatever came before
// may be a start-up of any length.
#include "analysis/model/steps.h"
#include "support/heap.h"

enum {
    LEAST_STEPS = 4,
    PLENTY_OF_STEPS = 10
};

const char *const no_steps_texts[] = {
    [NO_STEPS_TOO_FEW_LAUNCHES] = "too little was launched for anything to repeat four times",
    [NO_STEPS_ONLY_A_LOOP] = "only one or two operations repeat, which is a loop and not a step",
    [NO_STEPS_IRREGULAR] = "no launch or range recurs with one period for most of the run"};

static double coverage(uint64_t covered, uint64_t first_launch, uint64_t launches)
{
    double share = (double)covered / (double)max_u64(launches - first_launch, 1);
    return share < 1 ? share : 1;
}

// The first two rounds only show the period, and the last has no end.
static uint64_t covered_by(const struct pattern *pattern)
{
    return pattern->all_launches + pattern->launches;
}

// A short loop at the end of an irregular run must not turn all the rest into a warm-up.
static double weight_of(const struct marker *marker, uint64_t launches)
{
    const struct pattern *pattern = marker->patterns;
    double covered = coverage(covered_by(pattern), pattern->first_launch, launches);
    bool is_large =
        covered_by(pattern) >= launches / 20 ||
        (pattern->rounds >= PLENTY_OF_STEPS && (pattern->period >= 10 || marker->is_graph));
    if (marker->is_range || pattern->rounds + 2 < LEAST_STEPS || covered < 0.4 || !is_large)
        return 0;
    // Tuning has rounds too, but keeps loading kernels that were never seen before.
    double novelty = 1 + (double)pattern->novelties / 8;
    return ((double)pattern->ns + 1) * covered * covered / (novelty * novelty);
}

// Of the launches in a step, the first is the one whose pattern ends first, in the last step.
static bool starts_step_better(const struct pattern *pattern, const struct pattern *other)
{
    bool end_together = max_u64(pattern->last_launch, other->last_launch) -
                            min_u64(pattern->last_launch, other->last_launch) <
                        other->launches;
    return end_together ? pattern->last_launch < other->last_launch
                        : pattern->rounds > other->rounds;
}

// Layers repeat within a step, logging comes every so many steps, and tuning has periods of its
// own. The step's is the one that the most different launches share, for the longest time.
static struct marker *best_launch(const struct markers *markers, uint64_t launches, bool *has_loop)
{
    struct map weights = {0}; // By period.
    struct marker *best = NULL;
    uint64_t best_weight = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < markers_count(markers); i++) {
            struct marker *marker = markers_at(markers, i);
            uint64_t period = marker->patterns->period, sum = map_get(&weights, period);
            double weight = weight_of(marker, launches);
            bool is_loop = period < LEAST_LAUNCHES && !marker->is_graph;
            *has_loop |= weight > 0 && is_loop;
            if (weight <= 0 || is_loop)
                continue;
            if (pass == 0) {
                must_put(&weights, period, (sum + (uint64_t)(weight / 2)) | 1);
            } else if (sum > best_weight ||
                       (sum == best_weight &&
                        starts_step_better(marker->patterns, best->patterns))) {
                best = marker;
                best_weight = sum;
            }
        }
    }
    map_free(&weights);
    return best;
}

static struct marker *best_range(const struct markers *markers, uint64_t launches,
                                 uint64_t least_inside)
{
    struct marker *best = NULL;
    double best_score = 0;
    for (size_t i = 0; i < markers_count(markers); i++) {
        struct marker *marker = markers_at(markers, i);
        double covered = coverage(marker->launches_inside, marker->first_launch, launches);
        double score = (double)marker->launches_inside / (double)max_u64(launches, 1) +
                       marker->is_named_like_step + 0.1 * (marker->count >= PLENTY_OF_STEPS);
        if (marker->is_range && marker->count >= LEAST_STEPS && marker->sampled &&
            marker->launches_inside >= least_inside &&
            covered >= (marker->is_named_like_step ? 0.5 : 0.7) && score > best_score) {
            best = marker;
            best_score = score;
        }
    }
    return best;
}

struct marker *steps_choose_marker(const struct markers *markers, uint64_t launches,
                                   struct step_summary *steps)
{
    bool has_loop = false;
    struct marker *launch = best_launch(markers, launches, &has_loop);
    struct marker *best =
        best_range(markers, launches, launch ? covered_by(launch->patterns) / 2 : launches / 20)
            ?: launch;
    if (!best)
        steps->why_none = has_loop ? NO_STEPS_ONLY_A_LOOP
                                   : (launches < (uint64_t)LEAST_STEPS * LEAST_LAUNCHES
                                          ? NO_STEPS_TOO_FEW_LAUNCHES
                                          : NO_STEPS_IRREGULAR);
    return best;
}
