// Steps through a thread's native frames without frame pointers. What it learns of a return
// address is cached for all threads. It takes no lock of its own, and never calls malloc.
#pragma once

#include "base/arena/frames.h"
#include "preload/unwind/cfi.h"

struct registers {
    uintptr_t pc; // A return address.
    uintptr_t sp; // As it will be after that return.
    uintptr_t fp;
};

enum code_owner {
    OWNER_PROGRAM,
    OWNER_CUTRACE,
    OWNER_INTERPRETER, // Python's own C code.
    OWNER_NONE,        // Generated code, or no code at all.
};

struct call_point {
    uintptr_t pc;
    struct frame_rule rule;
    frame_id frame;
    uint8_t owner;
    bool runs_bytecode;
    bool is_guess; // It has no unwinding rule, so a frame pointer is assumed.
    uint8_t unused;
};

// NULL if there is no room to remember it.
const struct call_point *native_point(uintptr_t pc);
// Moves to the caller's frame. False at the end, and where the stack cannot be read.
bool native_step(const struct frame_rule *rule, struct registers *registers);
// Before a walk of another thread's stack, which may lie where an earlier one was.
void native_forget_readable(void);
// After an unload, or when the interpreter has been found.
void native_forget(void);
// Grows with each of those.
uint64_t native_generation(void);
// Whether an earlier walk of this thread's has shown that it can read from the one to the other.
bool native_is_readable(uintptr_t sp, uintptr_t address);
