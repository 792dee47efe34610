// Writes a time window of traces as one trace, for `cutrace cut` and for the viewer.
#pragma once

#include "reader/inputs.h"
#include "rewrite/cut.h"

struct cut_request {
    uint64_t from_ns, to_ns; // From each run's first call.
    const char *range;       // If set, it gives the times instead.
    uint64_t nth;
    enum compression compression;
    bool is_absolute; // The times are on the trace's clock instead.
};

// Returns the exit status. It adds the slices that it kept to `slices`.
int cut_listed(FILE *out, const struct input *inputs, size_t count,
               const struct cut_request *request, uint64_t *slices);
