// Where in the program something happened. It holds no pointers, so it outlives its trace.
#pragma once

#include "analysis/stacks/stacks.h"

enum {
    PLACE_FRAMES = 4
};

struct place {
    struct place_frame {
        char function[120], file[256];
        uint64_t line;
    } frames[PLACE_FRAMES]; // The user's own, innermost first. An empty function ends them.
    char range[128];
    char subject[512];
    uint64_t cost_ns, count;
};

void place_set_stack(struct place *place, const struct stack *stack);
bool places_are_equal(const struct place *a, const struct place *b);
