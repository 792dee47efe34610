// What a Python thread is about, by the files and functions on its stack.
#pragma once

#include "analysis/stacks/stacks.h"

// Of those that frames show, a later one overrides an earlier: a loader may read with torch.load.
// The last three can strike a thread at any line.
// clang-format off
#define DOINGS(X) \
    X(UNKNOWN, NULL, "just before this call") \
    X(OTHER, "other", "other work") \
    X(DATA, "data", "preparing data") \
    X(EVALUATION, "evaluation", "evaluation") \
    X(RANKS, "other_ranks", "waiting for other ranks") \
    X(READ_BACK, "read_back", "reading values back") \
    X(CHECKPOINT, "checkpoint", "a checkpoint") \
    X(LOADER, "data_loader", "the data loader") \
    X(COMPILATION, "compilation", "compilation") \
    X(IDLE, "idle", "waiting for requests") \
    X(GARBAGE, "garbage_collection", "garbage collection") \
    X(GIL, "gil", "another thread's hold on the GIL") \
    X(STARVED, "starved_cpu", "waiting for a core")
// clang-format on

enum doing {
#define X(name, key, text) DOING_##name,
    DOINGS(X)
#undef X
    DOING_COUNT
};

// A JSON key, and words for people.
extern const char *const doing_keys[DOING_COUNT], *const doing_texts[DOING_COUNT];

enum doing doing_of_frame(const struct source_frame *frame);
// One of the first nine, but never DOING_UNKNOWN.
enum doing doing_of_stack(const struct stack *stack);
// Whether a thread that sleeps there waits for a queue, a lock or a connection.
bool stack_waits_for_others(const struct stack *stack);
