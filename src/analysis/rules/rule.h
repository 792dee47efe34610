// A rule watches one process's calls in order of time, and blames some of them for lost time. To
// add one, write its file and name it in RULES.
#pragma once

#include "analysis/rules/suspects.h"

// One call or callback, with what is known around it.
struct scene {
    const struct happening *now;
    const char *name;   // Of the kernel, the callback, or else the call.
    const char *detail; // A failed call's result.
    uint32_t range;
    uint64_t pause_ns; // Since its thread's last call of any interest.
    // These are for work.
    struct causes gap; // In which the device had nothing to do before it.
    uint64_t work_ns;
    bool is_pageable;
    unsigned multiprocessors;
};

// What is said when the blame is enough.
struct verdict {
    struct blame total;
    const char *subject; // Of the costliest suspect.
    const char *detail;
    const void *state;
    double per_step; // Zero if there are no steps.
};

#define WATCHES_CALLBACKS (1U << 30)
#define WATCHES_FAILURES (1U << 31)

struct rule {
    const char *name;
    const char *title, *remedy;
    const char *stacks_mode; // The CUTRACE_STACKS that shows its line.
    unsigned watches;        // Roles of successful calls, and the bits above.
    size_t state_size;       // It starts as zeros.
    void (*watch)(void *state, const struct scene *scene, struct suspects *suspects);
    void (*free)(void *state); // May be NULL.
    void (*explain)(const struct verdict *verdict, struct buffer *text);
    uint64_t least_count;
    double least_share; // Of the time from the second step on.
    bool needs_every_call;
};

#define RULES(X)                                                                                   \
    X(sync_in_loop)                                                                                \
    X(slow_input)                                                                                  \
    X(host_pause)                                                                                  \
    X(pageable_copy)                                                                               \
    X(small_copies)                                                                                \
    X(allocation_churn)                                                                            \
    X(launch_bound)                                                                                \
    X(legacy_stream)                                                                               \
    X(repeated_compilation)                                                                        \
    X(busy_polling)                                                                                \
    X(long_callback)                                                                               \
    X(small_grid)                                                                                  \
    X(failed_calls)                                                                                \
    X(growing_memory)

#define X(name) extern const struct rule name##_rule;
RULES(X)
#undef X

enum rule_id {
#define X(name) RULE_##name,
    RULES(X)
#undef X
    RULE_COUNT
};

extern const struct rule *const rules[RULE_COUNT];

#define USUAL_SHARE 0.02
// A copy that is smaller takes about as long as an empty one.
#define SMALL_COPY_BYTES (64 * KIB)
// A pause of the host that is worth a finding.
#define LONG_PAUSE_NS (NS_PER_MS / 2)

static inline struct suspect suspect_in(const struct scene *scene)
{
    return (struct suspect){scene->name, scene->detail, scene->now->stack, scene->range};
}

static inline bool is_upload(const struct scene *scene)
{
    return scene->now->role == ROLE_COPY && (scene->now->flags & GOES_TO_DEVICE);
}

static inline bool is_pageable_transfer(const struct scene *scene)
{
    return scene->is_pageable && scene->now->bytes >= SMALL_COPY_BYTES;
}

// Such as "2,000 times (20 a step)".
void explain_count(const struct verdict *verdict, const char *noun, struct buffer *text);
// For each of what was counted.
struct short_text mean_cost(const struct verdict *verdict);
