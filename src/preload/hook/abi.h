// How a call's arguments reach cutrace and go on to the driver. Each architecture has a header,
// with the layout of struct abi_frame, and the stubs in assembly.
#pragma once

// Stubs for entry points that have no exported stub to use, each this many bytes long.
#define SPARE_STUB_COUNT 1024
#define SPARE_STUB_SIZE 16

#ifndef __ASSEMBLER__
#include "api/api.h"
#include "base/os/cpu.h"
#include "preload/unwind/native.h"

enum {
    ABI_VECTOR_REGISTERS = 8
};

// The stubs build this on the stack, so that the register arguments run straight on into the
// caller's stack arguments.
struct abi_frame {
    uint64_t vectors[ABI_VECTOR_REGISTERS][2];
    uint64_t special; // x86-64: a variadic call's count of vectors. aarch64: a result's address.
    uint64_t padding;
    uint64_t saved_frame_pointer;
    const void *return_address;
    uint64_t words[]; // If every argument is an integer, these are the arguments.
};

#if defined(__x86_64__)
#include "preload/hook/abi_x86_64.h"
#else
#include "preload/hook/abi_aarch64.h"
#endif

// The caller's registers, as they will be after the return.
static inline struct registers abi_origin(const struct abi_frame *frame)
{
    return (struct registers){(uintptr_t)frame->return_address,
                              (uintptr_t)&frame->words[ARGUMENT_REGISTERS],
                              frame->saved_frame_pointer};
}

// The same for a function that has no abi_frame. It gets a frame pointer by using this.
#define ABI_CALLER_ORIGIN()                                                                        \
    ((struct registers){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(),  \
                        *(const uintptr_t *)__builtin_frame_address(0)})

// Calls `target` with the frame's registers and a copy of its first stack words.
uint64_t abi_forward(const struct abi_frame *frame, void *target, size_t stack_words);

// A quicker way, for a function whose arguments are all integers.
static ALWAYS_INLINE uint64_t abi_forward_integers(const struct abi_frame *frame, void *target,
                                                   size_t stack_words)
{
    return stack_words ? abi_forward(frame, target, stack_words)
                       : abi_forward_registers(frame->words, target);
}

static inline bool abi_is_float(const struct api_param *param)
{
    return param->passing == API_VALUE && param->type->kind == API_FLOAT;
}

static inline bool abi_is_on_stack(const struct api_param *param)
{
    return param->passing == API_COPIED && ABI_COPIES_ONTO_STACK;
}

static inline size_t abi_stack_words(const struct api_function *function)
{
    size_t integers = 0, copied = 0;
    for (size_t i = 0; i < function->arity; i++) {
        const struct api_param *param = &function->params[i];
        if (abi_is_on_stack(param))
            copied += round_up(param->type->size, 8) / 8;
        else
            integers += !abi_is_float(param);
    }
    return copied + max_u64(integers, ARGUMENT_REGISTERS) - ARGUMENT_REGISTERS;
}

// Gives a word for each argument, which for API_COPIED is its address.
static inline void abi_gather(const struct abi_frame *frame, const struct api_function *function,
                              uint64_t *words)
{
    size_t integers = 0, vectors = 0, stack = ARGUMENT_REGISTERS;
    for (size_t i = 0; i < function->arity; i++) {
        const struct api_param *param = &function->params[i];
        if (abi_is_on_stack(param)) {
            words[i] = (uintptr_t)&frame->words[stack];
            stack += round_up(param->type->size, 8) / 8;
        } else if (abi_is_float(param)) {
            words[i] = frame->vectors[vectors++][0];
        } else {
            words[i] = frame->words[integers < ARGUMENT_REGISTERS ? integers++ : stack++];
        }
    }
}
#endif
