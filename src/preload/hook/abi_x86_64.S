// The library's entry points on x86-64. They pass every argument on without knowing its type.
#include "preload/hook/abi.h"

#include <cet.h>

// Offsets in struct abi_frame.
.set VECTOR_COUNT, 128
.set FRAME_POINTER, 144
.set WORDS, 160
.set STACK_WORDS, WORDS + 6 * 8

// Lays out a struct abi_frame at the stack pointer. %r9 takes the return address's place.
.macro open_frame
    .cfi_startproc
    mov (%rsp), %r10
    .cfi_register %rip, %r10
    mov %r9, (%rsp)
    .irp register, %r8, %rcx, %rdx, %rsi, %rdi, %r10
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
    .cfi_offset %rip, -56
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbp, -64
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $FRAME_POINTER, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, 16 * \n(%rsp)
    .endr
    mov %rax, VECTOR_COUNT(%rsp)
.endm

// Leaves the stack as it was on entry, and then runs `how`.
.macro close_frame how:vararg
    mov 8(%rbp), %r10
    mov %r10, 56(%rbp)
    .cfi_offset %rip, -8
    leave
    .cfi_def_cfa %rsp, 56
    .cfi_restore %rbp
    add $48, %rsp
    .cfi_def_cfa_offset 8
    \how
    .cfi_endproc
.endm

.macro load_arguments frame
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups 16 * \n(\frame), %xmm\n
    .endr
    .set offset, WORDS
    .irp register, %rdi, %rsi, %rdx, %rcx, %r8, %r9
    mov offset(\frame), \register
    .set offset, offset + 8
    .endr
    mov VECTOR_COUNT(\frame), %rax
.endm

.macro landing_pad
    _CET_ENDBR
.endm

#include "preload/hook/function.inc"

.macro enter_slot number
    mov $\number, %r11d
    jmp enter_call
.endm

.macro divert_by chooser
    lea \chooser(%rip), %r11
    jmp divert
.endm

    .text

// Takes a slot's number in %r11d, and returns what hook_call(number, frame) does.
    .type enter_call, @function
enter_call:
    open_frame
    mov %r11d, %edi
    mov %rsp, %rsi
    call hook_call
    close_frame ret
    .size enter_call, . - enter_call

hidden_function abi_forward
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdi, %r10
    mov %rsi, %r11
    lea 15(, %rdx, 8), %rax
    and $-16, %rax
    sub %rax, %rsp
    test %rdx, %rdx
    jz 2f
1:  mov STACK_WORDS - 8(%r10, %rdx, 8), %rax
    mov %rax, -8(%rsp, %rdx, 8)
    dec %rdx
    jnz 1b
2:  load_arguments %r10
    call *%r11
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size abi_forward, . - abi_forward

// Asks the chooser in %r11 where to go, and jumps there with the caller's return address still
// in place: dlsym answers by that address, and execl's arguments cannot be counted.
    .type divert, @function
divert:
    open_frame
    mov %rsp, %rdi
    call *%r11
    mov %rax, %r11
    load_arguments %rsp
    close_frame jmp *%r11
    .size divert, . - divert

#include "preload/hook/stubs.inc"
