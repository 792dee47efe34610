// The library's entry points. Each architecture's file defines the macros that this uses, and
// then includes it.

// No stub below moves the stack pointer, so one unwinding rule serves them all.
    .cfi_startproc

.macro diverted name
function \name
    divert_by choose_\name
    .size \name, . - \name
.endm

diverted dlsym
#define X(name, before) diverted name;
#include "preload/process/exit_calls.def"

.macro diverted_hidden name
hidden_function divert_\name
    divert_by choose_\name
    .size divert_\name, . - divert_\name
.endm

#define X(name, symbol, step) diverted_hidden name;
#include "preload/sources/torch/calls.def"

// torch::autograd::Engine::execute. See sources/backward/backward.c.
diverted export_backward
    .symver export_backward, _ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_@CUTRACE

// See sources/cupti/rivals.c. Each release of CUPTI uses its own name as its symbols' version.
.macro cupti_alias name, release
    .globl export_\name\()_\release
    .set export_\name\()_\release, export_\name
    .symver export_\name\()_\release, \name@libcupti.so.\release
.endm

.macro cupti_stub name
diverted export_\name
    .symver export_\name, \name@CUTRACE
cupti_alias \name, 12
cupti_alias \name, 13
.endm

#define X(name) cupti_stub name;
#include "preload/sources/cupti/rival_calls.def"

#define X(symbol, form) .set .Lhas_short_cut_##symbol, 1;
#include "preload/hook/launch_calls.def"
.set .Lhas_short_cut_cuGraphExecKernelNodeSetParams_v2, 1

// One @ makes a hidden version. The loader binds a program's unversioned reference to it, but
// dlsym never returns it, so a look-up by name fails or succeeds as if cutrace were not there.
// A function with a short cut is exported by that.
.set slot_number, 0
.macro driver_stub name, role
    .ifc \role, GETTER
    .set .Lhas_short_cut_\name, 1
    .endif
    .ifdef .Lhas_short_cut_\name
hidden_function timed_\name
    enter_slot slot_number
    .size timed_\name, . - timed_\name
    .else
function export_\name
    .symver export_\name, \name@CUTRACE
    enter_slot slot_number
    .size export_\name, . - export_\name
    .endif
    .set slot_number, slot_number + 1
.endm

#define FUNCTION(symbol, name, category, role, ...) driver_stub symbol, role
#include "api/rows.h"

// NVIDIA's libraries, the driver apart, use their own name as the version of their symbols.
.macro dla_alias name
    .globl export_versioned_\name
    .set export_versioned_\name, export_\name
    .symver export_versioned_\name, \name@libcudla.so.1
.endm

#define ROWS_WITHOUT_DRIVER
#define FUNCTION(symbol, ...) dla_alias symbol
#include "api/rows.h"
#undef ROWS_WITHOUT_DRIVER

    .p2align 4
    .globl spare_stubs
    .hidden spare_stubs
spare_stubs:
    .rept SPARE_STUB_COUNT
    landing_pad
    enter_slot slot_number
    .balign SPARE_STUB_SIZE
    .set slot_number, slot_number + 1
    .endr
    .cfi_endproc

// Where each exported stub is, from its own entry here. This needs no relocation.
    .section .rodata
    .p2align 2
    .globl export_stub_offsets
    .hidden export_stub_offsets
export_stub_offsets:
#define FUNCTION(symbol, ...) .long export_##symbol - .
#include "api/rows.h"

    .section .note.GNU-stack, "", @progbits
