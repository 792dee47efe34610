// The stacks of the latest forward calls, by their nodes. Few calls have a stack taken. Jobs
// repeat, so any other is given the stack of an earlier call with the same context: a hash of where
// the last few nodes of its thread were made. It takes no lock, and any thread may call.
#pragma once

#include "base/arena/frames.h"

struct node_name {
    uint64_t thread, number;
};

// `stack` is zero unless it was taken for this very call.
void forward_calls_add(struct node_name node, uint64_t context, stack_id stack);
// False if the node is not among them. The stack is zero if it is not known.
bool forward_calls_find(struct node_name node, stack_id *stack);

void forward_calls_teach(uint64_t context, stack_id stack);
// Zero if the context is new, or has come with several stacks lately.
stack_id forward_calls_recall(uint64_t context);
