// Time and memory by stack, over any number of processes. A path runs from the outermost frame, or
// the range where no stack speaks for a call, to the call and then its kernel. Start with all
// zeros.
#pragma once

#include "analysis/analysis.h"
#include "analysis/memory/replay.h"

enum weight {
    WEIGHT_CALLS,
    WEIGHT_HOST_NS,
    WEIGHT_DEVICE_NS, // An estimate, where work was not timed.
    WEIGHT_UNFREED_BYTES,
    WEIGHT_COUNT
};

struct flame_frame {
    const char *function, *file;
    uint64_t line;
};

struct flame_path {
    const uint32_t *frames; // Their positions, innermost first.
    size_t depth;
    double weights[WEIGHT_COUNT];
};

struct flame {
    struct buffer frames, paths;
    struct set texts, lists;
    struct map frame_positions, path_positions;
    struct replay replay;
    struct buffer tips; // Of the process that is being read.
    struct map tip_positions;
};

void flame_add_passes(struct flame *flame, struct analysis *analysis);
void flame_free(struct flame *flame);
