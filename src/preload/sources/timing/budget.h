// Decides which operations CUTRACE_GPU=auto times. Time is a parameter, so that tests can play
// a job of any length. One thread at a time.
#pragma once

#include "base/common.h"

enum {
    BUDGET_FREE_OPERATIONS = 10000,
    BUDGET_ONE_IN = 400
};

enum budget_phase {
    BUDGET_TIMING,
    BUDGET_RESTING,  // Until there is credit for a burst.
    BUDGET_SKIPPING, // A random number of operations, so that bursts start anywhere in a step.
};

// All zeros is the start.
struct budget {
    enum budget_phase phase;
    uint64_t operations;
    int64_t credit_ns;
    uint64_t credited_until_ns;
    uint64_t skips_left;
    uint64_t draws;
};

// Asked for each operation unless the budget is resting.
bool budget_admits(struct budget *budget, uint64_t now_ns);
// Takes the host time that timing an operation took.
void budget_charge(struct budget *budget, uint64_t host_ns);
// For the poller to call periodically. False while there is too little credit for a burst.
bool budget_wakes(struct budget *budget, uint64_t now_ns);
// Whether the skips that are left should be given up.
bool budget_is_overdue(const struct budget *budget);
