// How arguments travel on x86-64 (System V). abi_x86_64.S holds the other half.
#pragma once

// Stubs for entry points that have no exported stub to use, each this many bytes long.
#define SPARE_STUB_COUNT 1024
#define SPARE_STUB_SIZE 16
#define OLDEST_DLSYM_VERSION "GLIBC_2.2.5"

#ifndef __ASSEMBLER__
#include "api/api.h"

enum {
    ABI_INTEGER_REGISTERS = 6,
    ABI_VECTOR_REGISTERS = 8
};

// The stubs build this on the stack, right below the caller's own arguments.
struct abi_frame {
    uint64_t vectors[ABI_VECTOR_REGISTERS][2];
    uint64_t integers[ABI_INTEGER_REGISTERS];
    uint64_t vector_count; // Of a variadic call.
    uint64_t padding;
    uint64_t saved_frame_pointer;
    const void *return_address;
    uint64_t stack[];
};

// Calls `target` with the frame's registers and a copy of its first stack words.
uint64_t abi_forward(const struct abi_frame *frame, void *target, size_t stack_words);

// The common case: every argument is one integer word.
static ALWAYS_INLINE void abi_gather_plain(const struct abi_frame *frame, size_t count,
                                           uint64_t *words)
{
    for (size_t i = 0; i < ABI_INTEGER_REGISTERS; i++)
        words[i] = frame->integers[i];
    for (size_t i = ABI_INTEGER_REGISTERS; i < count; i++)
        words[i] = ((const volatile uint64_t *)frame->stack)[i - ABI_INTEGER_REGISTERS];
}

// Gives a word for each argument, which for API_COPIED is its address. Returns how many stack
// words the arguments fill, and with no frame does only that.
static inline size_t abi_gather(const struct abi_frame *frame, const struct api_function *function,
                                uint64_t *words)
{
    size_t integers = 0, vectors = 0, stack = 0;
    for (size_t i = 0; i < function->arity; i++) {
        const struct api_param *param = &function->params[i];
        if (param->passing == API_COPIED) {
            words[i] = frame ? (uintptr_t)&frame->stack[stack] : 0;
            stack += round_up(param->type->size, 8) / 8;
        } else if (param->passing == API_VALUE && param->type->kind == API_FLOAT) {
            words[i] = frame ? frame->vectors[vectors++][0] : 0;
        } else if (integers < ABI_INTEGER_REGISTERS) {
            words[i] = frame ? frame->integers[integers] : 0;
            integers++;
        } else {
            words[i] = frame ? frame->stack[stack] : 0;
            stack++;
        }
    }
    return stack;
}
#endif
