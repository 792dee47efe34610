// A trace's stacks, as functions, files and lines. Stacks that agree in those are one and the same
// pointer, whichever process they came from. Start with all zeros.
#pragma once

#include "analysis/stacks/source_lines.h"
#include "format/proto.h"

enum frame_kind {
    FRAME_NATIVE,
    FRAME_INLINED,
    FRAME_PYTHON,
    FRAME_REMARK
};

struct source_frame {
    const char *function;
    const char *file; // Empty if unknown.
    uint64_t line;
    // The rest takes no part in equality.
    const char *module; // The binary's path, or empty.
    uint64_t offset;
    enum frame_kind kind;
    bool is_nameless;       // `function` is made of the module and the offset.
    const char *class_name; // Of a Python method, or empty.
    bool is_users;
    uint8_t doing; // What it shows its thread to be about: an enum doing.
};

struct stack {
    size_t count;
    const struct source_frame *frames[]; // Innermost first.
};

struct stacks {
    struct set texts, files, frames, lists;
    struct source_lines lines;

    // The definitions of the process that is being read, by id.
    struct map binaries, stored_frames, stored_stacks;
    size_t stored_bytes;
};

// Takes the fields of any ITEM_LEDGER. False past the limit.
bool stacks_define(struct stacks *stacks, struct bytes fields);
// An id that was never defined gives the empty stack.
const struct stack *stacks_resolve(struct stacks *stacks, uint64_t id);
// Ids mean something else in the next process. Resolved stacks stay.
void stacks_end_process(struct stacks *stacks);
void stacks_free(struct stacks *stacks);
