// Remembers walks of a stack, so that the next one from the same place only has to see that the
// same return addresses lie at the same offsets. It takes no lock, and any thread may call.
#pragma once

#include "base/arena/frames.h"

enum {
    WALK_MAX_STEPS = 256
};

struct walk_trail {
    uintptr_t sp;
    bool is_unfit; // Such a walk is not remembered.
    size_t count;
    uint16_t offsets[WALK_MAX_STEPS]; // In words.
};

// For each return address that the walk has read, innermost first.
void walk_trail_add(struct walk_trail *trail, uintptr_t address);
// `key` stands for the registers, and for all else that the stack was made from. Zero if unknown.
stack_id walks_recall(uint64_t key, uintptr_t sp);
void walks_remember(uint64_t key, const struct walk_trail *trail, stack_id stack);
