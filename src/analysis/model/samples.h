// What the sampler saw the host do during any recent stretch of time. It takes events in order.
// Start with all zeros.
#pragma once

#include "analysis/stacks/doings.h"
#include "reader/catalog.h"

// Why a thread was not feeding its device. The stack and the name are those of the thread that is
// to blame, which may be another.
struct verdict {
    uint32_t stack;
    uint32_t name; // A row of the catalog's threads.
    uint8_t doing, state;
};

enum {
    MOST_VERDICTS = 12,
    REMEMBERED_SAMPLES = 1 << 13
};

// The shares add up to 1, unless there are none.
struct verdicts {
    size_t count;
    struct part {
        struct verdict verdict;
        double share;
    } each[MOST_VERDICTS];
};

struct samples {
    struct event *recent;
    uint64_t count;
    int launchers[2]; // The last two threads to queue work, the latest first.
    bool has_stacks, is_training, has_evaluated, has_left_evaluation;
    struct map doings; // By stack.
    struct map held;   // The last verdict on a short gap, by its site and length.
};

struct sample_context {
    struct samples *samples;
    struct stacks *stacks;
    int pid;
};

void samples_take(struct sample_context context, const struct catalog *catalog,
                  const struct event *sample);
void samples_judge(struct sample_context context, int tid, uint64_t from_ns, uint64_t to_ns,
                   struct verdicts *out);
// The same for a gap that ends at this site. One that is too short to hold a sample is taken to be
// like the last such gap that did.
void samples_judge_gap(struct sample_context context, int tid, uint64_t from_ns, uint64_t to_ns,
                       uint32_t site, struct verdicts *out);
void samples_free(struct samples *samples);

static inline void samples_take_launch(struct samples *samples, int tid)
{
    if (UNLIKELY(samples->launchers[0] != tid)) {
        samples->launchers[1] = samples->launchers[0];
        samples->launchers[0] = tid;
    }
}
