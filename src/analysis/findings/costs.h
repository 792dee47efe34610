// Lost time, by who is blamed for it and by when, since the steady state is known only at the end.
// Memory is bounded: claims of one culprit that are close in time are joined. Start with all zeros.
#pragma once

#include "analysis/findings/place.h"
#include "analysis/model/model.h"

struct culprit {
    const char *subject, *detail; // They must outlive the costs.
    uint32_t stack;
    uint32_t sighting; // It gives the stack at the end, if the call had none.
    uint32_t range;    // A row plus one, or zero.
    // Of a gap.
    uint32_t last_sighting;
    uint8_t state;
};

static inline struct culprit culprit_of(const struct activity *activity)
{
    uint32_t stack = activity->event->stack;
    return (struct culprit){activity->name, activity->detail, stack, stack ? 0 : activity->sighting,
                            .range = activity->range};
}

// For the gap before some work: the sampled line, or else the calls on both sides. `verdict` may be
// NULL. The detail is the name of the thread that is to blame.
struct culprit culprit_of_gap(const struct model *model, const struct activity *work,
                              const struct verdict *verdict);

struct cost {
    uint64_t ns, count;
    uint64_t extra; // Whatever else a rule adds up for its evidence, such as bytes.
};

struct claim {
    struct culprit culprit;
    uint8_t rule, device;
    uint32_t rivals; // A bit for each rule that claimed the same time first.
    struct cost cost;
    uint64_t from_ns, to_ns;
};

struct costs {
    struct buffer claims;
    struct map latest; // The position of each culprit's.
    uint64_t resolution_ns;
};

void costs_add(struct costs *costs, const struct claim *claim);
void costs_free(struct costs *costs);

static inline void cost_add(struct cost *sum, struct cost more)
{
    *sum = (struct cost){sum->ns + more.ns, sum->count + more.count, sum->extra + more.extra};
}

// These take an array of claims. The first gives the costliest places, by the user's innermost line
// or else by range and subject, and returns how many. `first_stack` may be NULL, as may what it
// gets.
size_t claims_places(const struct buffer *claims, const struct model *model, struct place *places,
                     size_t most, const struct stack **first_stack);
// The culprit that costs most, by subject.
struct culprit claims_worst(const struct buffer *claims);
