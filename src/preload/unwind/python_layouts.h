// Where each version of CPython keeps what a walk needs, in bytes, for 64-bit builds with the GIL.
// A test holds these against each version's own headers. Zero is a field that a version lacks.
#pragma once

#include <stdint.h>

struct python_layout {
    uint8_t minor;
    uint8_t thread_frame, thread_cframe, thread_id;
    uint8_t cframe_frame, cframe_previous;
    uint8_t frame_previous, frame_code, frame_position, frame_is_entry, frame_owner;
    uint8_t code_first_line, code_file, code_name, code_lines, code_bytecode;
    uint8_t ascii_text, other_text;
    uint8_t code_qualified_name;
    // For the sampler. The GIL lies `gil` bytes into what `interpreter_to_gil` points to.
    uint16_t interpreter_threads, interpreter_collecting, interpreter_to_gil, gil;
    uint16_t frame_locals, type_keys, values_start;
};

enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_LENGTH = 16, // Of bytes and of strings.
    PYTHON_BYTES_DATA = 32,
    PYTHON_STRING_STATE = 32,
    PYTHON_THREAD_NEXT = 8,
    PYTHON_THREAD_INTERPRETER = 16,
    PYTHON_REFERENCE_TAGS = 3,  // The low bits of a frame's pointers, from 3.14 on.
    PYTHON_FIRST_SHIM_OWNER = 3 // From here on, a frame marks an entry from C and runs no code.
};

// clang-format off
static const struct python_layout python_layouts[] = {
    //   thread        cframe  frame                  code                     text
    //   name  interpreter           objects
    { 9, 24,  0, 176,  0,  0,  24, 32, 104,  0,  0,   40, 104, 112, 120,   0,  48, 72,
           0,     8,  816,  16, 352,  360,   0, 0},
    {10, 24, 48, 176,  0,  8,  24, 32,  96,  0,  0,   40, 104, 112, 120,   0,  48, 72,
           0,     8,  816,  16, 352,  352,   0, 0},
    {11,  0, 56, 152,  8, 16,  48, 32,  56, 68,  0,   72, 112, 120, 136, 184,  48, 72,
         128,    16,  848,  40, 360,   72, 872, 0},
    {12,  0, 56, 136,  0,  0,   8,  0,  56,  0, 70,   68, 112, 120, 136, 192,  40, 56,
         128,    72,  312, 384,   0,   72, 880, 0},
    {13, 72,  0, 152,  0,  0,   8,  0,  56,  0, 70,   68, 112, 120, 136, 200,  40, 56,
         128,  7344, 7600,  16,   0,   72, 880, 8},
    {14, 72,  0, 152,  0,  0,   8,  0,  56,  0, 74,   68, 112, 120, 136, 208,  40, 56,
         128,  7344, 7600,  16,   0,   80, 880, 8},
};
// clang-format on
