// Modules, frames and stacks as interned values, so that a whole stack travels as one number.
// Any thread may call these.
#pragma once

#include "base/arena/intern.h"
#include "base/arena/names.h"

// Zero is none, for each.
typedef arena_id binary_id;
typedef arena_id frame_id;
typedef arena_id stack_id;

enum {
    BUILD_ID_MAX = 32,
    STACK_MAX_FRAMES = 256
};

// The file behind a module. These structures are compared as bytes, so they have no padding.
struct binary {
    name_id path;
    uint32_t build_id_size;
    uint8_t build_id[BUILD_ID_MAX];
    // These identify a file that has no build id. Zero if it was already gone.
    uint64_t file_size;
    uint64_t modified_ns;
};

// Native if it has a binary, Python if it has a file, and otherwise a remark in `function`.
struct frame {
    union {
        uint64_t offset;     // From the module's base, and inside the call instruction.
        uint64_t class_name; // A name_id, for a Python method.
    };
    binary_id binary;
    name_id function;
    name_id file;
    uint32_t line;
};

// No stack is added once the arena holds this much, so that names still find room.
#define STACKS_ARENA_LIMIT (48 * MIB)

static inline frame_id frame_add(struct frame frame)
{
    return intern(&frame, sizeof frame, STACKS_ARENA_LIMIT);
}

static inline frame_id frame_add_remark(const char *text)
{
    struct frame frame = {.function = names_add(text)};
    return intern(&frame, sizeof frame, SIZE_MAX);
}

static inline stack_id stack_of_overflow(void)
{
    frame_id remark = frame_add_remark("(too many different stacks)");
    return remark ? intern(&remark, sizeof remark, SIZE_MAX) : 0;
}

// Innermost first.
static inline const frame_id *stack_frames(stack_id stack, size_t *count)
{
    *count = interned_at(stack)->size / sizeof(frame_id);
    return interned_bytes(stack);
}
