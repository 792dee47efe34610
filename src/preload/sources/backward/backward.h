// Ties PyTorch's backward work to the forward call that caused it. Autograd numbers each node as
// the forward call makes it, and says which node a thread is running.
#pragma once

#include "base/arena/frames.h"

// Whether this thread runs a node whose forward call has no stack so far.
bool backward_lacks_forward(void);
// Inside the backward pass, adds the stack of the forward call, and then that of backward().
stack_id backward_extend_with_its_call(stack_id stack);
