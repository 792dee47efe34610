// Tells the user's frames from those of libraries, by their paths and names.
#pragma once

#include "analysis/stacks/stacks.h"

struct owner {
    char name[64];   // A binary or a Python package. Empty if the stack says nothing.
    bool is_library; // A native one, which may keep memory for its own purposes.
    bool is_pool;    // It keeps what the program gives back, or sets many buffers up at once.
    bool is_runtime; // The CUDA runtime made the call itself.
};

// It sets `is_users`. Code that a framework generates is never the user's.
bool frame_belongs_to_user(const struct source_frame *frame);
// Whether it is the remark after which a backward stack goes on with its forward call.
bool frame_starts_forward(const struct source_frame *frame);
// In a tensor's stack, the frames of the call of backward() follow this one.
bool frame_starts_backward_call(const struct source_frame *frame);
// It says nothing of why the call was made.
bool frame_is_plumbing(const struct source_frame *frame);
// NULL if there is none.
const struct source_frame *innermost_users_frame(const struct stack *stack);
// Where the user's frames may begin. A compiler that traces a function runs that function too, but
// the time belongs to the line that set the compiler off.
size_t first_frame_outside_compilers(const struct stack *stack);
// Whose code asked for the memory, looking past the runtime and the bindings.
struct owner owner_of(const struct stack *stack);

// Whether a tensor with this stack is one that PyTorch keeps for a library to work in.
bool is_workspace(const struct stack *stack);

enum framework {
    FRAMEWORK_NONE,
    FRAMEWORK_TORCH,
    FRAMEWORK_JAX,
    FRAMEWORK_CUPY,
    FRAMEWORK_COUNT
};

// That of any binary in the stacks of the process that is being read.
enum framework framework_of_process(const struct stacks *stacks);
enum framework framework_of(const struct stack *stack);
