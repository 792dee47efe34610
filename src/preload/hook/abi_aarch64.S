// The library's entry points on aarch64. They pass every argument on without knowing its type.
#include "preload/hook/abi.h"

// Offsets in struct abi_frame.
.set RESULT_ADDRESS, 128
.set FRAME_RECORD, 144
.set WORDS, 160
.set STACK_WORDS, WORDS + 8 * 8

.macro move_arguments pair, one, frame
    \pair q0, q1, [\frame]
    \pair q2, q3, [\frame, 32]
    \pair q4, q5, [\frame, 64]
    \pair q6, q7, [\frame, 96]
    \one x8, [\frame, RESULT_ADDRESS]
    \pair x0, x1, [\frame, WORDS]
    \pair x2, x3, [\frame, WORDS + 16]
    \pair x4, x5, [\frame, WORDS + 32]
    \pair x6, x7, [\frame, WORDS + 48]
.endm

// Lays out a struct abi_frame at the stack pointer.
.macro open_frame
    .cfi_startproc
    sub sp, sp, STACK_WORDS
    .cfi_def_cfa_offset STACK_WORDS
    stp x29, x30, [sp, FRAME_RECORD]
    .cfi_offset x29, FRAME_RECORD - STACK_WORDS
    .cfi_offset x30, FRAME_RECORD + 8 - STACK_WORDS
    add x29, sp, FRAME_RECORD
    move_arguments stp, str, sp
.endm

// Leaves the stack as it was on entry, and then runs `how`.
.macro close_frame how:vararg
    ldp x29, x30, [sp, FRAME_RECORD]
    .cfi_restore x29
    .cfi_restore x30
    add sp, sp, STACK_WORDS
    .cfi_def_cfa_offset 0
    \how
    .cfi_endproc
.endm

// This is `bti c`, which older processors ignore.
.macro landing_pad
    hint 34
.endm

#include "preload/hook/function.inc"

.macro enter_slot number
    mov w9, \number
    b enter_call
.endm

.macro divert_by chooser
    adrp x9, \chooser
    add x9, x9, :lo12:\chooser
    b divert
.endm

    .text

// Takes a slot's number in w9, and returns what hook_call(number, frame) does.
    .type enter_call, @function
enter_call:
    open_frame
    mov w0, w9
    mov x1, sp
    bl hook_call
    close_frame ret
    .size enter_call, . - enter_call

hidden_function abi_forward
    .cfi_startproc
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    mov x9, x0
    mov x16, x1
    add x10, x2, 1
    and x10, x10, -2
    sub sp, sp, x10, lsl 3
    add x10, x9, STACK_WORDS
    cbz x2, 2f
1:  sub x2, x2, 1
    ldr x11, [x10, x2, lsl 3]
    str x11, [sp, x2, lsl 3]
    cbnz x2, 1b
2:  move_arguments ldp, ldr, x9
    blr x16
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    ret
    .cfi_endproc
    .size abi_forward, . - abi_forward

// Asks the chooser in x9 where to go, and jumps there with the caller's return address still in
// place. A guarded function accepts a jump only through x16 or x17.
    .type divert, @function
divert:
    open_frame
    mov x0, sp
    blr x9
    mov x16, x0
    move_arguments ldp, ldr, sp
    close_frame br x16
    .size divert, . - divert

#include "preload/hook/stubs.inc"
