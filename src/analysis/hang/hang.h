// The pass that finds the state that each process was in when its trace ended. Start with all
// zeros.
#pragma once

#include "analysis/analysis.h"
#include "analysis/hang/unfinished.h"

#define STATE_NOT_BLOCKED "not blocked in CUDA"

struct thread_state {
    int tid;
    char name[64];
    const char *last_call; // NULL if none has returned.
    const char *last_kernel;
    uint64_t last_end_ns;
    bool was_not_ready; // Its last call found work unfinished.
    const char *range;  // Its innermost open NVTX range, or NULL.
    uint64_t range_start_ns;
    uint64_t blocked_start_ns, blocked_stack;
};

struct call_in_flight {
    int tid;
    const char *thread;
    const char *call;
    const char *range;
    bool is_callback;
    uint64_t start_ns;
    const struct stack *stack; // NULL if none was taken.
};

struct process_state {
    struct process_facts facts;
    struct buffer threads, calls, streams;
    uint64_t collectives;
    bool has_launched;
    const char *summary; // Equal pointers for processes in the same state.
};

struct hang {
    struct buffer processes;
    struct stacks *stacks;
    struct unfinished unfinished;
    struct map thread_positions;
};

struct pass hang_pass(struct hang *hang);
// After the last trace. It sorts the processes by rank.
void hang_finish(struct hang *hang);
void hang_free(struct hang *hang);

// hang_groups.c
struct state_group {
    const char *summary;
    uint64_t collectives;
    struct buffer members; // Positions of processes.
    bool is_odd;
    bool is_bystander; // Launchers and data loaders, which say nothing about the ranks.
};

// Largest first, and bystanders last. Free each one's members.
void hang_group(const struct hang *hang, struct buffer *groups);
