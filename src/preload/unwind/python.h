// Finds CPython in the process, if it is there. Any thread may call these.
#pragma once

#include "preload/unwind/modules.h"
#include "preload/unwind/python_layouts.h"

#include <stdatomic.h>

struct interpreter {
    const struct python_layout *layout;
    const void *code_type;
    void *(*thread_state)(void);
    int (*is_finalizing)(void);
    struct address_span module;
    uintptr_t loop_start, loop_size;
    bool has_module_to_itself; // False if it is linked into a program with code of its own.
    // Until a whole walk has found what it expected, every pointer is probed before it is followed.
    _Atomic bool *is_proven;
    _Atomic uint64_t *live_state; // The address of its PyInterpreterState, from then on.
};

// NULL unless it is one whose frames can be read.
const struct interpreter *python_interpreter(void);
// For one that turned out to be laid out differently.
void python_give_up(void);

// Looks at one module, or at all of them.
void python_notice(const struct module *module);
void python_search(void);
void python_forget_if_unloaded(void);

// The calling thread's state. NULL if it has none, or its frames cannot be read now.
const void *python_own_state(void);

// Whether it is in the interpreter's own code. This does not take the loader's lock.
bool python_owns(const void *address);
bool python_runs_bytecode(uintptr_t address);

extern HIDDEN _Atomic(int (*)(void)) python_is_finalizing;

// Each free of a tensor asks.
static ALWAYS_INLINE bool python_is_shutting_down(void)
{
    int (*is_finalizing)(void) = atomic_load_explicit(&python_is_finalizing, memory_order_relaxed);
    return is_finalizing && is_finalizing();
}
