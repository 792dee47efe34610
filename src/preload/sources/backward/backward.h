// Ties PyTorch's backward work to the forward call that caused it. Autograd numbers each node as
// the forward call makes it, and says which node a thread is running.
#pragma once

#include "base/common.h"

// Whether this thread runs a node whose forward call has no stack so far.
bool backward_lacks_forward(void);
