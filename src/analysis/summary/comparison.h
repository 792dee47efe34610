// What changed between two runs, which may differ in length.
#pragma once

#include "analysis/summary/summary.h"

enum change_kind {
    CHANGE_OF_RUN, // Step time, device time, memory.
    CHANGE_OF_KERNEL,
    CHANGE_OF_CALL,
    CHANGE_OF_LINE,
    CHANGE_OF_OPERATOR,
    CHANGE_KINDS
};

enum change_unit {
    UNIT_IS_NS,
    UNIT_IS_BYTES,
};

enum judgement {
    IS_SAME, // Within the threshold, or the noise.
    IS_BETTER,
    IS_WORSE,
};

struct difference {
    enum change_kind kind;
    const char *name;
    enum change_unit unit;
    double values[2]; // For a kernel or a call, its time in each unit of work.
    double counts[2]; // The same for its count.
    double noise;
    enum judgement judgement;
    bool gates;                       // It is large enough a part of the run to fail a check.
    const struct place_frame *frames; // Of a line.
};

struct comparison {
    // What both runs are divided by.
    enum {
        PER_STEP,
        PER_RUN,
        PER_LAUNCH
    } basis;
    double lengths[2];
    struct buffer differences; // Those of the run, and then by the size of the change.
    bool is_worse;
};

// Before they are sorted. The names belong to the summaries. `threshold` is a share.
void compare_runs(struct comparison *comparison, const struct summary runs[2], double threshold);
