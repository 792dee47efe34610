// Device time, and the time that devices waited for the host, by place in the program. A table
// holds no pointers into a trace, and can be added to another. All zeros is an empty one.
#pragma once

#include "analysis/findings/place.h"
#include "analysis/stacks/doings.h"
#include "format/obstacles.h"

enum grouping {
    BY_LINE,
    BY_OPERATOR,
    BY_DOING, // Idle time alone, by the line and what the host did there.
    BY_GRAPH, // Launches alone, by where their graphs were captured.
    SUMMARY_GROUPINGS,
    BY_FUNCTION = SUMMARY_GROUPINGS,
    BY_LAYER,
    BY_KERNEL,
    BY_SOURCE, // Each line of each file with a given name, with all that it calls.
};

struct hotspot_sums {
    uint64_t count;
    uint64_t ns, backward_ns;
    uint64_t noise_ns;  // How far the luck of the samples may have moved `ns`.
    uint64_t error_ns;  // The whole bound, with that.
    uint64_t unbounded; // Not zero if there is no bound.
    uint64_t idle_ns;
};

struct hotspot {
    uint64_t key;
    char *name;
    // The user's, of its costliest part. That part's time, busy and idle, follows.
    struct place_frame frames[PLACE_FRAMES];
    uint64_t shown_ns;
    struct place_frame caller; // Of a layer.
    uint64_t doing;
    uint64_t obstacle; // Why a graph's nodes have no times, or not all have counts.
    struct hotspot_sums sums;
};

enum {
    MAX_HOTSPOTS = 1 << 13
};

struct hotspots {
    struct buffer rows;
    struct map positions;
    uint64_t total_ns;
    struct hotspot_sums rest; // What has no such place, or found no room.
};

// It copies the name.
void hotspots_add_row(struct hotspots *table, const struct hotspot *row);
// It frees `more`.
void hotspots_add(struct hotspots *table, struct hotspots *more);
const struct hotspot *hotspots_find(const struct hotspots *table, uint64_t key);
// Widens the bounds by what stays_compare() returned, and sorts, largest first. No row can be found
// afterwards.
void hotspots_finish(struct hotspots *table, uint64_t shared_ns);
void hotspots_free(struct hotspots *table);
