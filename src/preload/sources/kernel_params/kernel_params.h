// CUTRACE_ARGS=kernel: a kernel's parameters, and the allocations that they point into.
#pragma once

#include "preload/session/observer.h"

enum {
    KERNEL_PARAMS_ROOM = 3072
};

// For a call that succeeded. It writes pointees at the address in `memo`, and moves that on.
void kernel_params_copy(struct observed_call *observed);
