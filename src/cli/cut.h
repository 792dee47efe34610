// Writes a time window of traces as one trace, for `cutrace cut` and for the viewer.
#pragma once

#include "rewrite/cut.h"

struct cut_request {
    uint64_t from_ns, to_ns; // From each run's first call.
    const char *range;       // If set, it gives the times instead.
    uint64_t nth;
    enum compression compression;
};

// Returns the exit status. `slices` is how many were kept.
int cut_traces(FILE *out, char **paths, int count, const struct cut_request *request,
               uint64_t *slices);
