// Puts stacks in the trace, with their functions' names. Owned by the writer thread.
#pragma once

#include "base/arena/symbols.h"
#include "format/event_writer.h"
#include "pool/pool.h"

struct stack_encoder {
    struct symbols symbols;
    struct map functions; // A native frame's demangled name.
    struct map defined;   // Binaries, frames and stacks that the file has.
    struct function_names *known;
};

// Takes over the names that another process found.
void stacks_recall_functions(struct stack_encoder *stacks);

// Writes the definitions that the file still lacks. No event may be open.
void stack_define(struct stack_encoder *stacks, struct packet_writer *packets, stack_id stack);
// Adds a defined stack to the open event: its id, and a short text for people.
void stack_add_to_event(struct stack_encoder *stacks, struct event_writer *events, stack_id stack);
// Such as "train (/app/main.py:12)" or "libcublas.so.12+0x1a2b".
void frame_describe(struct stack_encoder *stacks, frame_id frame, char *text, size_t capacity);
// Empty if it is unknown.
const char *native_function(struct stack_encoder *stacks, frame_id frame);
