// Device time and idle time by place, for any window. A path is a place in the program with one
// kind of work, or with what the host did there. The model is gone when a window is asked for, so
// this keeps how it shares each sighting's calls out. Start with all zeros.
#pragma once

#include "analysis/time/charges.h"
#include "server/writing.h"

struct paths {
    size_t sighting_count, idle_count;
    struct buffer callers; // The sightings, and then the groups, for calls that have none.
    struct buffer work_weights, idle_weights;
    size_t work_paths, idle_paths;
};

// `rows` gives each group's row among the work.
void paths_name(struct paths *paths, struct names *names, const struct model *model,
                const struct charges *charges, const uint32_t *rows);
// It adds the time for which each row's work ran to `ran_ns`.
void paths_print_window(struct json *json, const struct paths *paths, const struct cells *cells,
                        const struct window *window, uint64_t *ran_ns);
void paths_free(struct paths *paths);
