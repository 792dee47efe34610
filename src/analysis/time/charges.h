// The pass that charges each operation, and each gap, to its place. Places are known only at the
// end, so it counts by sighting. Start with all zeros.
#pragma once

#include "analysis/analysis.h"
#include "analysis/time/hotspots.h"

struct work_charge {
    struct calls_seen calls;
    uint64_t idle_ns; // In the gaps before it.
};

// Idle time, by the stack that was sampled. Where there is none, by the work that ended the gap.
struct idle_charge {
    uint32_t stack, sighting;
    uint64_t doing;
    double ns;
};

struct charges {
    // Only calls and idle time in this window count, but all stacks and timings speak for them. It
    // is counted from the process's start, and zero is no end.
    uint64_t from_ns, to_ns;
    const char *source; // A file's name without its folder, for BY_SOURCE.

    struct buffer of_sightings, of_groups; // The second are of work that has no sighting.
    struct buffer of_samples;
    struct map sample_positions;
    // May be NULL. It gets each part of a gap, with its position in `of_samples`.
    void (*tell)(void *listener, size_t position, uint64_t from_ns, uint64_t to_ns, double share);
    void *listener;
};

struct pass charges_pass(struct charges *charges);
// Shares it out among stacks, by `fraction`.
void idle_charge_share(const struct idle_charge *idle, const struct model *model,
                       void (*take)(void *context, const struct share *share), void *context);
// charges_by_place.c. In a later pass's `end`. It adds this process to the table.
void charges_conclude(const struct charges *charges, const struct model *model,
                      enum grouping grouping, struct hotspots *table);
