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

// What may fail a check, in the order of `gate_names`.
enum gate {
    GATE_TIME = 1,
    GATE_PEAK = 2,
    GATE_LEAKS = 4,
    GATE_KERNELS = 8,
    GATE_NEW_KERNELS = 16,
    GATE_DEVICE_TIME = 32,
    DEFAULT_GATES = GATE_TIME | GATE_PEAK | GATE_LEAKS | GATE_KERNELS
};

extern const char *const gate_names[6];

struct difference {
    enum change_kind kind;
    const char *name;
    enum change_unit unit;
    double values[2]; // For a kernel or a call, its time in each unit of work.
    double counts[2]; // The same for its count.
    double noise;
    enum judgement judgement;
    enum gate gate; // Zero unless it is large enough a part of the run to fail a check.
    bool fails;
    bool is_start_up; // A call that neither run makes in its steady state. Both are divided alike.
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
    double threshold;          // A share.
    unsigned gates;
    size_t failures;
    bool lacks_device_time; // One of the runs timed nothing.
};

// Before they are sorted. The names belong to the summaries.
void compare_runs(struct comparison *comparison, const struct summary runs[2], double threshold,
                  unsigned gates);

// A check that was asked for and cannot be made is not passed.
static inline bool comparison_is_worse(const struct comparison *comparison)
{
    return comparison->failures ||
           (comparison->lacks_device_time && comparison->gates & GATE_DEVICE_TIME);
}
