// The pass that runs every rule, and what it finds. Start with all zeros.
#pragma once

#include "analysis/analysis.h"
#include "analysis/findings/costly_nodes.h"
#include "analysis/findings/rule.h"
#include "analysis/memory/leaks.h"

enum {
    MAX_FINDINGS = 256,
    MOST_SUSPECTS = 10,
    MOST_MOMENTS = 5
};

enum why_no_line {
    HAS_LINE,
    NO_LINE_STACKS_OFF,
    NO_LINE_OLD_TRACE,
    NO_LINE_NOT_SAMPLED,
    NO_LINE_ONLY_LIBRARIES,
    NO_LINE_WITHOUT_DEBUG_INFORMATION,
    NO_LINE_IN_CALLBACK,
    NO_LINE_REASONS
};

extern const char *const no_line_texts[NO_LINE_REASONS];

// What a suspect had never completed.
enum novelty {
    NOTHING_NEW,
    NEW_PLACE,
    NEW_SHAPE,
    NEW_KERNEL,
    NOVELTY_COUNT
};

struct suspect {
    char name[512];
    struct place_frame frames[PLACE_FRAMES];
    uint64_t completed; // With this shape, or in this graph.
    uint64_t novelty, is_in_graph;
};

// Counted from its process's start.
struct moment {
    uint64_t at_ns, duration_ns;
};

// It holds no pointers, so it outlives its trace.
struct finding {
    uint64_t rule;
    uint64_t framework;
    uint64_t why_no_line;
    uint64_t cost_ns, count;
    uint64_t among_ns;  // The time that the cost is a share of.
    uint64_t processes; // That have it. The evidence is from the one where it costs most.
    uint64_t worst_ns;
    uint64_t process;                    // That one's position in the summary.
    struct moment moments[MOST_MOMENTS]; // Its costliest come first. The rest have no duration.
    char evidence[800];
    struct place place;

    // Of running out of memory.
    uint64_t lack_case, has_resumed;

    // Of a device's fault. The first two are from a core dump.
    char fault[64];
    struct place_frame source;
    uint64_t suspect_count; // Only the likeliest are kept.
    struct suspect suspects[MOST_SUSPECTS];
};

struct rule_states {
    void *each[RULE_COUNT];
};

struct rule_runner {
    uint32_t watchers[32]; // For each bit of `watches`, a bit for each rule.
    uint32_t triggered[TRIGGER_COUNT];
    struct map thread_states; // By thread and device.
    struct rule_states device_states[MAX_DEVICES];
    struct blame blame;
    struct buffer costly_nodes;
    // May be NULL. It gets each claim that a finding is made of.
    void (*tell)(void *listener, const struct claim *claim);
    void *listener;
};

struct pass rules_pass(struct rule_runner *runner);
// In a later pass's `end`. They append findings. The leaks must be this process's alone, and
// finished.
void rules_conclude(const struct rule_runner *runner, const struct model *model,
                    struct buffer *findings);
void growing_memory_conclude(const struct leaks *leaks, const struct model *model,
                             struct buffer *findings);
// After that. `late_launch_ns` is when the last run of launches began that is too long to be only
// the handling of an error.
void out_of_memory_conclude(const struct leaks *leaks, const struct model *model,
                            uint64_t late_launch_ns, struct buffer *findings);

// Sets its framework, and says why it has no line. `stack` is that of its place, and may be NULL.
void finding_set_origin(struct finding *finding, const struct model *model,
                        const struct stack *stack);

static inline struct moment moment_between(const struct model *model, uint64_t from_ns,
                                           uint64_t to_ns)
{
    from_ns = max_u64(min_u64(from_ns, model->process->end_ns - 1), model->process->start_ns);
    return (struct moment){from_ns - model->process->start_ns,
                           max_u64(min_u64(to_ns, model->process->end_ns), from_ns + 1) - from_ns};
}

static inline const char *finding_remedy(const struct finding *finding)
{
    const struct rule *rule = rules[finding->rule];
    const char *const *remedies =
        rule->case_remedies ? rule->case_remedies[finding->lack_case] : rule->remedies;
    return remedies[finding->framework] ?: remedies[FRAMEWORK_NONE];
}

static inline bool finding_is_ending(const struct finding *finding)
{
    return finding->rule > RULE_growing_memory && !finding->has_resumed;
}

// What `among_ns` is.
static inline const char *finding_whole(const struct finding *finding)
{
    return rules[finding->rule]->phases == COUNTS_IN_PAUSES ? "the steps and their pauses"
                                                            : "the steady state";
}

// Joins it to an equal one, if there is one.
void findings_add(struct buffer *findings, const struct finding *finding);
void findings_remove(struct buffer *findings, enum rule_id rule);
void findings_sort(struct buffer *findings);
