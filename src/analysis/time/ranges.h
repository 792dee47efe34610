// The pass that charges device time to NVTX ranges. Work belongs to the ranges that were open on
// the thread that launched it. A thread with none, such as PyTorch's backward thread, works for
// every open range. Start with all zeros.
#pragma once

#include "analysis/analysis.h"

struct ranges {
    struct buffer accounts;
    struct map account_positions;
};

// It fills in the catalog's rows of ranges.
struct pass ranges_pass(struct ranges *ranges);
