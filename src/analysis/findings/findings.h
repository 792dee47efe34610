// The pass that runs every rule, and what it finds. Start with all zeros.
#pragma once

#include "analysis/analysis.h"
#include "analysis/findings/rule.h"
#include "analysis/memory/leaks.h"

enum {
    MAX_FINDINGS = 256
};

// It holds no pointers, so it outlives its trace.
struct finding {
    uint64_t rule;
    uint64_t lacks_stack; // The rule's `stacks_mode` would give it one.
    uint64_t cost_ns, count;
    uint64_t among_ns;  // The time that the cost is a share of.
    uint64_t processes; // That have it. The evidence is from the one where it costs most.
    uint64_t worst_ns;
    char evidence[400];
    struct place place;
};

struct rule_states {
    void *each[RULE_COUNT];
};

struct rule_runner {
    uint16_t watchers[32];    // For each bit of `watches`, a bit for each rule.
    struct map thread_states; // By thread and device.
    struct rule_states device_states[MAX_DEVICES];
    struct blame blame;
};

struct pass rules_pass(struct rule_runner *runner);
// In a later pass's `end`. They append findings. The leaks must be this process's alone, and
// finished.
void rules_conclude(const struct rule_runner *runner, const struct model *model,
                    struct buffer *findings);
void growing_memory_conclude(const struct leaks *leaks, const struct model *model,
                             struct buffer *findings);

// Joins it to an equal one, if there is one.
void findings_add(struct buffer *findings, const struct finding *finding);
void findings_sort(struct buffer *findings);
