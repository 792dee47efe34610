// The start of a function in assembly. Each architecture defines landing_pad.
.macro function name
    .globl \name
    .type \name, @function
    .p2align 4
\name:
    landing_pad
.endm

.macro hidden_function name
    .hidden \name
    function \name
.endm
