// Reads a module's .eh_frame, which C++ exceptions need and so nearly every module has, for the
// way from a frame to its caller's. Any thread may call.
#pragma once

#include "preload/unwind/modules.h"

// The CFA is the stack pointer just before the call that made the frame.
enum cfa_rule {
    CFA_NONE, // The outermost frame, or one that this cannot follow.
    CFA_FROM_SP,
    CFA_FROM_FP,
    CFA_BEHIND_FP, // Stored at that offset, as in a function that realigns its stack.
};

enum fp_rule {
    FP_UNCHANGED,
    FP_FROM_CFA,
    FP_FROM_FP,
    FP_LOST
};

struct frame_rule {
    int32_t cfa_offset;
    int32_t fp_offset;
    int32_t return_offset; // From the CFA.
    uint16_t cfa;
    uint16_t fp;
};

// Gives the start of the function that holds the address, or 0 if nothing covers it.
uintptr_t cfi_find_rule(const struct module *module, uintptr_t address, struct frame_rule *rule);
