// A rule watches one process's calls in order of time, and blames some of them for lost time. To
// add one, write its file in analysis/rules and name it in RULES.
#pragma once

#include "analysis/findings/costs.h"
#include "analysis/stacks/owners.h"
#include "base/units.h"

// In order of precedence: time that two rules claim goes to the first, if that makes a finding.
// clang-format off
#define RULES(X) \
    X(repeated_compilation) X(compilation) X(checkpoint) X(evaluation) X(garbage_collection) \
    X(gil_contention) X(starved_cpu) X(pageable_copy) X(sync_in_loop) X(slow_input) X(host_pause) \
    X(allocation_churn) X(small_copies) X(launch_bound) X(legacy_stream) X(long_callback) \
    X(small_grid) X(unaligned_matmul) X(fp32_matmul) X(dominant_kernel) X(busy_polling) \
    X(failed_calls) X(growing_memory) ENDINGS(X)
// These watch no calls, and come first in a report: see analysis/endings. Causes precede effects.
#define ENDINGS(X) \
    X(unfit_driver) X(no_kernel_image) X(init_before_fork) X(device_fault) X(out_of_memory) \
    X(ruined_capture) X(gil_deadlock) X(stuck_collective) X(stuck_call)
// clang-format on

enum rule_id {
#define X(name) RULE_##name,
    RULES(X)
#undef X
    RULE_COUNT
};

_Static_assert(RULE_COUNT <= 32, "sets of rules are 32 bits wide");

// The parts of a device's time that belong to one operation: the gap before it, by cause, and its
// work.
#define GAP(cause) (1U << CAUSE_##cause)
#define ITS_WORK (1U << CAUSE_COUNT)

// All that the rules have blamed, and the claims that wait to come again.
struct blame {
    struct costs costs;
    struct buffer streaks;
    struct map streak_positions;
};

// What a rule is shown of one call or callback. Both states start as zeros.
struct watch {
    const struct activity *now;
    const struct model *model;
    void *of_thread; // On this device.
    void *of_device;

    enum rule_id rule;
    struct blame *blame;
    uint32_t claimants[CAUSE_COUNT + 1]; // Of each part.
};

struct evidence {
    struct cost total;
    const char *subject; // Of the costliest culprit.
    const char *detail;
    double per_step; // Zero if there are no steps.
    unsigned multiprocessors;
};

#define WATCHES_NODES (1U << 29) // The costliest kernels of a graph, at each of its launches.
#define WATCHES_CALLBACKS (1U << 30)
#define WATCHES_FAILURES (1U << 31)

// Most work is of no interest to most rules, and a call to each would double the time of a report.
enum trigger {
    ON_ANY,
    ON_PAUSE, // The device waited for a host that was elsewhere.
    ON_SLOW_MATRIX_KERNEL,
    TRIGGER_COUNT
};

struct rule {
    const char *name;
    const char *title;
    const char *remedies[FRAMEWORK_COUNT]; // The first serves where another is NULL.
    unsigned watches;                      // Effects of successful calls, and the bits above.
    void (*watch)(struct watch *watch);
    void (*explain)(const struct evidence *evidence, struct buffer *text);
    size_t thread_state_size, device_state_size;
    void (*free_device_state)(void *state); // May be NULL.
    uint64_t least_count;
    double least_share; // Of the time in which it counts, on some device.
    enum trigger trigger;
    bool needs_every_call;
    enum {
        COUNTS_WHEN_STEADY,
        COUNTS_IN_PAUSES, // And when steady.
        COUNTS_ALWAYS
    } phases;
    bool is_of_one_subject;                        // Only the costliest counts.
    enum doing doing;                              // For watch_doing().
    const char *(*case_remedies)[FRAMEWORK_COUNT]; // In place of `remedies`.
};

#define X(name) extern const struct rule name##_rule;
RULES(X)
#undef X
extern const struct rule *const rules[RULE_COUNT];

#define USUAL_SHARE 0.02
// A pause of the host that is worth a finding.
#define LONG_PAUSE_NS (NS_PER_MS / 2)

// Whether such a pause came before this work. NCCL pauses for its peers as it starts up.
bool follows_long_pause(const struct watch *watch);

// How long those parts of the current operation's time last.
uint64_t parts_ns(const struct watch *watch, unsigned parts);
// Takes those parts, which may be none, for `cost`. It counts only once it is given to a function
// below.
struct claim claim(struct watch *watch, struct culprit culprit, unsigned parts, struct cost cost);
void blame(struct watch *watch, struct claim claim);
// Counts once this subject has come a few times, since even a steady job does many things once.
void blame_if_repeated(struct watch *watch, struct claim claim);

// Blames each verdict on the pause before this work that `picks` says is the rule's. A pause with
// no sample is DOING_UNKNOWN. These claims are no rivals of each other, since each is a part.
void blame_verdicts(struct watch *watch,
                    bool (*picks)(const struct watch *, const struct verdict *),
                    void (*how)(struct watch *, struct claim));
// For a rule that is about one thing that the host does.
void watch_doing(struct watch *watch);

enum {
    LONGEST_STREAK = 20
};

// Claims that count once there are enough in a row. Set `length` to zero to end it.
struct streak {
    uint64_t length;
    struct claim held[LONGEST_STREAK];
};

void blame_in_streak(struct watch *watch, struct streak *streak, uint64_t least,
                     struct claim claim);

static inline bool is_upload(const struct activity *activity)
{
    return activity->event->effect == API_ENQUEUES_COPY && (activity->flags & GOES_TO_DEVICE);
}

// Without Python stacks to go by, an upload is the only sign.
static inline bool is_wait_for_data(const struct watch *watch, const struct verdict *verdict)
{
    bool may_be = verdict->doing == DOING_DATA ||
                  (verdict->doing <= DOING_OTHER && !watch->model->samples.has_stacks);
    return verdict->doing == DOING_LOADER || (may_be && is_upload(watch->now));
}

static inline struct cost cost_of_work(const struct activity *work)
{
    return (struct cost){work->work_ns, .count = work->nodes ?: 1};
}

static inline bool is_work(const struct activity *activity)
{
    return effect_is_among(activity->event->effect, WORK_EFFECTS);
}

// Such as "2,000 times (20 a step)".
void explain_count(const struct evidence *evidence, const char *noun, struct buffer *text);
// For each of what was counted.
struct short_text mean_cost(const struct evidence *evidence);
uint64_t mean_extra(const struct evidence *evidence);
