#include "analysis/model/steps.h"

#include "reader/totals.h"
#include "support/heap.h"

#include <math.h>

enum {
    // A stall that comes more often is part of the steady state, and a matter for the findings.
    STEPS_FOR_EACH_STALL = 50,
    RARE_STALLS = 2
};
// Any machine holds a process up for less now and then.
#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)

// What the chosen marker's usual round is like.
struct usual {
    const struct marker *marker;
    uint64_t launches, ns;
    bool loads_code;
};

static size_t stretch_count(const struct marker *marker)
{
    return BUFFER_COUNT(&marker->stretches, struct stretch_of_rounds);
}

static const struct stretch_of_rounds *stretch_at(const struct marker *marker, size_t position)
{
    return &BUFFER_ITEMS(&marker->stretches, struct stretch_of_rounds)[position];
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static bool has_usual_launches(const struct usual *usual, uint64_t launches)
{
    return usual->marker->is_range || are_within(launches, usual->launches, 4);
}

// Of the sampled rounds that are like steps, and that start in the steady state if there are
// phases.
static void set_quartiles(const struct usual *usual, const struct phases *phases,
                          struct step_summary *steps)
{
    uint64_t durations[ROUND_SAMPLES], launches[ROUND_SAMPLES];
    size_t count = 0;
    BUFFER_FOR_EACH(const struct round_sample, sample, &usual->marker->samples) {
        if (has_usual_launches(usual, sample->launches) &&
            (!phases || phases_at(phases, sample->start_ns) == PHASE_STEADY)) {
            launches[count] = sample->launches;
            durations[count++] = totals_whole(sample->duration_ns);
        }
    }
    if (!count)
        return;
    qsort(durations, count, sizeof *durations, compare_numbers);
    qsort(launches, count, sizeof *launches, compare_numbers);
    steps->samples = count;
    steps->launches = launches[(count - 1) / 2];
    steps->low_quartile_ns = durations[count / 4];
    steps->median_ns = durations[(count - 1) / 2];
    steps->high_quartile_ns = durations[count * 3 / 4];
}

static bool has_other_work(const struct usual *usual, const struct stretch_of_rounds *stretch)
{
    return usual->marker->is_range
               ? stretch->outside / stretch->rounds > usual->launches &&
                     stretch->ns / stretch->rounds / 3 > usual->ns
               : !has_usual_launches(usual, stretch->launches / stretch->rounds);
}

static bool is_odd(const struct usual *usual, const struct stretch_of_rounds *stretch)
{
    return has_other_work(usual, stretch) || stretch->ns / stretch->rounds / 3 > usual->ns;
}

// A marker may also come in evaluation or while the model is set up, with fewer launches.
static uint64_t steps_in(const struct usual *usual, const struct stretch_of_rounds *stretch)
{
    uint64_t launches = stretch->launches / stretch->rounds;
    return launches >= usual->launches || has_usual_launches(usual, launches) ? stretch->rounds : 0;
}

static size_t first_steady_stretch(const struct usual *usual)
{
    for (uint64_t least_rounds = 2; least_rounds > 0; least_rounds--) {
        for (size_t i = 0; i < stretch_count(usual->marker); i++) {
            const struct stretch_of_rounds *stretch = stretch_at(usual->marker, i);
            if (stretch->rounds >= least_rounds && !is_odd(usual, stretch) &&
                (usual->loads_code || 2 * stretch->loading <= stretch->rounds))
                return i;
        }
    }
    return 0;
}

// Odd stretches in a row.
struct interruption {
    size_t end;
    uint64_t to_ns;
    bool is_long, has_other_work;
};

static struct interruption interruption_at(const struct usual *usual, size_t first)
{
    struct interruption found = {.end = first};
    uint64_t ns = 0, rounds = 0;
    for (; found.end < stretch_count(usual->marker) &&
           is_odd(usual, stretch_at(usual->marker, found.end));
         found.end++) {
        const struct stretch_of_rounds *stretch = stretch_at(usual->marker, found.end);
        ns += stretch->ns;
        rounds += stretch->rounds;
        found.to_ns = stretch->to_ns;
        found.has_other_work |= has_other_work(usual, stretch);
    }
    // Many slow steps in a row are no pause: the job has slowed down.
    found.is_long = ns >= SHORTEST_PAUSE_NS && ns / 3 > usual->ns &&
                    (found.has_other_work || rounds <= RARE_STALLS);
    return found;
}

static bool are_stalls_rare(const struct usual *usual, size_t first)
{
    uint64_t stalls = 0;
    for (size_t i = first; i < stretch_count(usual->marker); i++) {
        struct interruption found = interruption_at(usual, i);
        stalls += found.is_long && !found.has_other_work;
        i = max_u64(i, found.end);
    }
    return stalls <= max_u64(RARE_STALLS, usual->marker->count / STEPS_FOR_EACH_STALL);
}

static void split_rounds(const struct usual *usual, size_t first, struct phases *phases)
{
    bool stalls_are_pauses = are_stalls_rare(usual, first);
    for (size_t i = first; i < stretch_count(usual->marker); i++) {
        struct interruption found = interruption_at(usual, i);
        if (found.is_long && (found.has_other_work || stalls_are_pauses)) {
            phases_extend(phases, PHASE_STEADY, stretch_at(usual->marker, i)->from_ns);
            phases_extend(phases, PHASE_PAUSE, found.to_ns);
        }
        i = max_u64(i, found.end);
    }
}

// The number of the step that a round is, or that it follows.
static uint64_t step_number(const struct usual *usual, struct round round, bool *is_step)
{
    uint64_t number = round.number;
    *is_step = true;
    for (size_t i = 0; i < stretch_count(usual->marker) &&
                       stretch_at(usual->marker, i)->from_ns <= round.start_ns;
         i++) {
        const struct stretch_of_rounds *stretch = stretch_at(usual->marker, i);
        *is_step = steps_in(usual, stretch) > 0;
        number -= *is_step ? 0 : min_u64(number, stretch->rounds);
    }
    return number;
}

static void number_steps(const struct usual *usual, struct marker *marker,
                         const struct phases *phases, struct step_summary *steps)
{
    bool is_step;
    struct step *next = steps->slowest;
    for (const struct slow_round *slow = marker->slowest;
         slow < marker->slowest + SLOW_ROUNDS && next < steps->slowest + SLOW_STEPS; slow++) {
        enum phase phase = phases_at(phases, slow->round.start_ns);
        uint64_t number = step_number(usual, slow->round, &is_step);
        if (slow->round.duration_ns && phase > PHASE_WARM_UP)
            *next++ = (struct step){number, slow->round.start_ns, slow->round.duration_ns,
                                    .phase = phase};
    }
    size_t kept = 0;
    BUFFER_FOR_EACH(struct round, round, &marker->series) {
        round->number = step_number(usual, *round, &is_step);
        if (is_step)
            BUFFER_ITEMS(&marker->series, struct round)[kept++] = *round;
    }
    marker->series.size = kept * sizeof(struct round);
}

void steps_split(struct marker *marker, struct working_time working, struct phases *phases,
                 struct step_summary *steps)
{
    struct usual usual = {marker, .launches = marker->patterns->launches};
    set_quartiles(&usual, NULL, steps);
    usual.ns = steps->median_ns;
    usual.launches = marker->is_range ? steps->launches : usual.launches;
    uint64_t rounds = 0, loading = 0;
    BUFFER_FOR_EACH(const struct stretch_of_rounds, stretch, &marker->stretches) {
        rounds += is_odd(&usual, stretch) ? 0 : stretch->rounds;
        loading += is_odd(&usual, stretch) ? 0 : stretch->loading;
        steps->count += stretch->rounds - steps_in(&usual, stretch);
    }
    usual.loads_code = 2 * loading > rounds;
    uint64_t last_launches = working.launches - marker->last.launches;
    bool ends_with_step = marker->is_range || 2 * last_launches >= usual.launches;
    steps->count = marker->count - steps->count - !ends_with_step;

    size_t first = first_steady_stretch(&usual);
    uint64_t steady_from_ns = stretch_at(marker, first)->from_ns;
    if (!working.starts_midway ||
        (steady_from_ns - min_u64(steady_from_ns, working.first_ns)) / 3 > usual.ns)
        phases_extend(phases, working.starts_midway ? PHASE_PAUSE : PHASE_WARM_UP, steady_from_ns);
    split_rounds(&usual, first, phases);
    // The last step has no marker to end it.
    uint64_t last_start_ns =
        max_u64(marker->last.due_ns, stretch_at(marker, stretch_count(marker) - 1)->to_ns);
    bool has_more = working.last_ns - min_u64(working.last_ns, last_start_ns) > 3 * usual.ns;
    uint64_t last_end_ns = has_more ? last_start_ns + ends_with_step * usual.ns
                                    : max_u64(working.last_ns, last_start_ns);
    phases_extend(phases, PHASE_STEADY, last_end_ns);
    if (last_launches / 2 > usual.launches)
        phases_extend(phases, PHASE_PAUSE, working.last_ns);

    set_quartiles(&usual, phases, steps);
    steps->is_range = marker->is_range;
    steps->steady_count = ends_with_step;
    BUFFER_FOR_EACH(const struct stretch_of_rounds, stretch, &marker->stretches)
        steps->steady_count +=
            phases_at(phases, stretch->from_ns) == PHASE_STEADY ? steps_in(&usual, stretch) : 0;
    number_steps(&usual, marker, phases, steps);
    if (ends_with_step && marker->series.size)
        *MUST_PUSH(&marker->series, struct round) =
            (struct round){steps->count, last_start_ns, last_end_ns - last_start_ns};
}

void steps_explain_slowest(const struct marker *marker, const struct causes *usual,
                           uint64_t usual_ns, struct step_summary *steps)
{
    double share = (double)steps->median_ns / (double)max_u64(usual_ns, 1);
    const struct slow_round *slow = marker->slowest;
    for (struct step *step = steps->slowest;
         step < steps->slowest + SLOW_STEPS && step->duration_ns; step++, slow++) {
        while (slow->round.start_ns != step->start_ns)
            slow++;
        double most = (double)step->duration_ns - (double)causes_total(&slow->idle) -
                      share * ((double)usual_ns - (double)causes_total(usual));
        step->cause = CAUSE_COUNT;
        for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
            double excess = (double)slow->idle.ns[cause] - share * (double)usual->ns[cause];
            step->cause = excess > most ? cause : step->cause;
            most = fmax(most, excess);
        }
    }
}

// Three standard errors, each 1.25 standard deviations over the root of the count. The quartiles
// are 1.35 of those apart.
uint64_t steps_median_error_ns(const struct step_summary *steps)
{
    double spread = (double)(steps->high_quartile_ns - steps->low_quartile_ns);
    return totals_whole(2.8 * spread / sqrt((double)max_u64(steps->samples, 1)));
}
