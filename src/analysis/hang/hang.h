// The pass that finds the state that each process was in when its trace ended. Start with all
// zeros.
#pragma once

#include "analysis/analysis.h"
#include "analysis/endings/failures.h"
#include "analysis/hang/diagnosis.h"
#include "analysis/ranks/entries.h"

#define STATE_NOT_BLOCKED "not blocked in CUDA"
// A younger call is just one that happened to be running.
#define BLOCKED_NS (200 * NS_PER_MS)

struct thread_state {
    int tid;
    char name[64];
    const char *last_call; // NULL if none has returned.
    const char *last_kernel;
    uint64_t last_end_ns;
    const char *range; // Its innermost open NVTX range, or NULL.
    uint64_t range_start_ns;
    uint64_t blocked_start_ns, blocked_stack;
    struct event sample;        // Its last. The time is zero if it has none.
    uint64_t wanted_gil_ns;     // When a sample last showed that.
    const struct stack *python; // From that sample, if it is still current. Or NULL.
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
    struct rank rank;
    int gil_holder, deadlocked_callback; // Threads, or zero.

    uint64_t long_wait_ns; // The third longest of the calls that returned.
};

struct hang {
    struct buffer processes;
    struct stacks *stacks;
    // Of the process that is being read.
    struct unfinished unfinished;
    struct entries entries;
    struct failures failures;
    struct map thread_positions;
    uint64_t longest_ns[3], polled_ns, sampled_ns;
    bool skips_last_calls; // Set it before hang_pass(), which is then much quicker.
};

struct pass hang_pass(struct hang *hang);
// After the last trace. It sorts the processes by rank.
void hang_finish(struct hang *hang);
void hang_free(struct hang *hang);

// Adds its processes, in their order, and makes the diagnosis.
void hang_diagnose(const struct hang *hang, struct diagnosis *diagnosis);

// standing.c. It sets what the process's rank says of its end.
void hang_sum_up(const struct hang *hang, const struct model *model, struct process_state *process);
// Both may give NULL.
const struct call_in_flight *process_longest_call(const struct process_state *process);
const struct call_in_flight *process_call_of(const struct process_state *process, int tid);
void hang_describe_deadlock(const struct process_state *process, struct buffer *text);

static inline struct process_state *hang_current(const struct hang *hang)
{
    return BUFFER_ITEMS(&hang->processes, struct process_state) +
           BUFFER_COUNT(&hang->processes, struct process_state) - 1;
}

static inline uint64_t age_ns(const struct process_state *process, uint64_t time_ns)
{
    return process->facts.end_ns - min_u64(process->facts.end_ns, time_ns);
}
