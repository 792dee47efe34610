// Keeps a fair sample of the timed collectives, the same one on every rank, and finds how much of
// each ran beside other work. Start with all zeros.
#pragma once

#include "analysis/model/model.h"
#include "analysis/ranks/rank.h"

struct timed_collectives {
    struct buffer samples;
    unsigned halvings;
    struct buffer running; // Samples that work which is launched from now on may still overlap.
    struct buffer other_work[MAX_DEVICES]; // Spans that are not yet over, in order.
};

// It fills the times and the weight in, and ignores one that is not chosen.
void timed_collectives_add(struct timed_collectives *timed, struct rank_sample sample,
                           const struct activity *launch);
void timed_collectives_withdraw(struct timed_collectives *timed, const struct rank_sample *sample);
void timed_collectives_take_other_work(struct timed_collectives *timed,
                                       const struct activity *work);
// Returns the samples, and frees the rest.
struct buffer timed_collectives_finish(struct timed_collectives *timed,
                                       const struct phases *phases);
