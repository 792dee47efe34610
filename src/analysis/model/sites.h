// Tells each call's place in the program from the few calls that have stacks. A job repeats itself,
// so calls that are alike, and follow the same few calls of their thread, form a site. Those of a
// site that have stacks and timings stand for the rest. Start with all zeros.
#pragma once

#include "reader/catalog.h"

// Some calls, and the timings of their work.
struct calls_seen {
    uint64_t count;
    struct readings timed;
};

// The calls of one site that have one stack, or none. Sightings and sites are numbered from 1.
struct sighting {
    uint32_t site, stack;
    uint32_t next; // Of its site's, among those that have stacks.
    struct calls_seen calls;
};

#define NO_GROUP UINT32_MAX

struct site {
    uint32_t group;
    uint32_t first; // Sighting with a stack.
    // Wider sites, for when it has no stacks: any shape of its kernel here, and its group anywhere.
    uint32_t of_any_shape, of_any_context;
    bool is_wider;
    // Of a site for any shape. It counts only up to the visit that shows a loop, and keeps its
    // time.
    uint8_t visits;
    uint64_t looping_ns;
    struct readings timed;
};

struct sites {
    struct buffer sites, sightings;
    struct map site_numbers, sighting_numbers;
};

// Returns its sighting, or zero if there is no room. `context` is its thread's, and starts as zero.
uint32_t sites_take(struct sites *sites, const struct catalog *catalog, uint64_t *context,
                    const struct event *call, const struct timing *timing);
// The site whose stacks speak for this sighting, or NULL.
const struct site *sites_witness(const struct sites *sites, uint32_t sighting);
// The stack with the most time, or else the most calls. Zero if there is none.
uint32_t sites_likeliest_stack(const struct sites *sites, uint32_t sighting);
// When the usual site of this group had come round a few times, with any shape. Zero if never.
uint64_t sites_loop_start_ns(const struct sites *sites, uint32_t group);
void sites_free(struct sites *sites);

static inline size_t sites_sighting_count(const struct sites *sites)
{
    return BUFFER_COUNT(&sites->sightings, struct sighting);
}

static inline struct sighting *sites_sighting(const struct sites *sites, uint32_t number)
{
    return &BUFFER_ITEMS(&sites->sightings, struct sighting)[number - 1];
}

static inline struct site *sites_site(const struct sites *sites, uint32_t number)
{
    return &BUFFER_ITEMS(&sites->sites, struct site)[number - 1];
}

static inline void readings_take(struct readings *readings, const struct timing *timing)
{
    if (timing)
        readings_add(readings, timing->end_ns - timing->start_ns);
}

static inline void calls_seen_take(struct calls_seen *calls, const struct timing *timing)
{
    calls->count++;
    readings_take(&calls->timed, timing);
}
