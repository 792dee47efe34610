// Tells the user's frames from those of libraries, by their paths and names.
#pragma once

#include "analysis/stacks/stacks.h"

struct owner {
    char name[64];   // A binary or a Python package. Empty if the stack says nothing.
    bool is_library; // A native one, which may keep memory for its own purposes.
    bool is_pool;    // It keeps what the program gives back, or sets many buffers up at once.
    bool is_runtime; // The CUDA runtime made the call itself.
};

bool frame_is_users(const struct source_frame *frame);
// It says nothing of why the call was made.
bool frame_is_plumbing(const struct source_frame *frame);
// NULL if there is none.
const struct source_frame *innermost_users_frame(const struct stack *stack);
// Whose code asked for the memory, looking past the runtime and the bindings.
struct owner owner_of(const struct stack *stack);
