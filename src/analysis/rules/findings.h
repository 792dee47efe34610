// Runs every rule over one process. Start with all zeros.
#pragma once

#include "analysis/memory/leaks.h"
#include "analysis/rules/rule.h"

// It holds no pointers, so it can be stored.
struct finding {
    uint32_t rule;
    uint32_t lacks_stack; // The rule's `stacks_mode` would give it one.
    uint64_t cost_ns, count;
    uint64_t among_ns;  // The time that the cost is a share of.
    uint64_t processes; // That have it. The evidence is from the one where it costs most.
    uint64_t worst_ns;
    char evidence[400];
    struct place place;
};

struct jury {
    uint32_t
        watchers[32]; // For each bit of `what`, a bit for each rule, and one more once it is set.
    void *states[RULE_COUNT];
    struct suspects suspects[RULE_COUNT];
};

struct trial {
    struct naming naming;
    const struct leaks *leaks;
    uint64_t among_ns, steps;
    bool has_every_call;
    const char *stacks_mode;
};

// `what` is the bit of a role, or one of the WATCHES_ bits.
void jury_watch(struct jury *jury, unsigned what, const struct scene *scene);
// Appends findings, and frees the jury.
void jury_conclude(struct jury *jury, const struct trial *trial, struct buffer *findings);
// The same for what the ledger shows, once the leaks are finished.
void growing_memory_conclude(const struct trial *trial, struct buffer *findings);
// Joins it to an equal one, if there is one.
void findings_add(struct buffer *findings, const struct finding *finding);
void findings_sort(struct buffer *findings);
