// Where in the program something happened. It holds no pointers, so it outlives its trace.
#pragma once

#include "analysis/stacks/stacks.h"
#include "format/schema.h"

enum {
    PLACE_FRAMES = 4
};

// An empty function is none.
struct place_frame {
    char function[120], file[256];
    uint64_t line;
};

struct place {
    struct place_frame frames[PLACE_FRAMES]; // The user's own, innermost first.
    uint64_t is_backward;                    // They are those of its forward call.
    struct place_frame before_gap;           // The user's line of the last call before it.
    uint64_t state;                          // Of the thread in that gap: an enum sampled_state.
    char range[128];
    char subject[512];
    uint64_t cost_ns, count;
};

// NULL leaves it empty.
void place_frame_set(struct place_frame *out, const struct source_frame *frame);
void place_frames_set(struct place_frame out[PLACE_FRAMES], const struct stack *stack);
// Such as " at train.py:12". Nothing for an empty one.
void place_frame_append(struct buffer *text, const struct place_frame *frame);
void place_set_stack(struct place *place, const struct stack *stack);
bool places_are_equal(const struct place *a, const struct place *b);
