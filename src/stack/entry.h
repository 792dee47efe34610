// What the stubs leave on the stack of a thread that is inside a call.
#pragma once

#include "base/cpu.h"
#include "stack/native.h"

// The end of a struct abi_frame.
struct entry_registers {
    uint64_t saved_frame_pointer;
    const void *return_address;
    uint64_t words[ARGUMENT_REGISTERS];
};

// The caller's registers, as they will be after the return.
static inline struct registers entry_origin(const struct entry_registers *entry)
{
    return (struct registers){(uintptr_t)entry->return_address, (uintptr_t)(entry + 1),
                              entry->saved_frame_pointer};
}
