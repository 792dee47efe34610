// What a stack says of PyTorch's operator and layer.
#pragma once

#include "analysis/stacks/stacks.h"

struct operator_name {
    char text[128];
};

// The innermost, as torch.profiler names it, such as "aten::mm". Empty if there is none.
struct operator_name operator_of(const struct stack *stack);

struct layer {
    const struct source_frame *forward; // NULL if there is none.
    const struct source_frame *caller;  // In the layer around it, or else the user's. May be NULL.
};

bool frame_is_of_layer(const struct source_frame *frame);
struct layer layer_of(const struct stack *stack);
// Its class, or its file before Python 3.11, whose frames do not know their class.
struct operator_name layer_title(const struct source_frame *forward);
// Its class. NULL if that is unknown.
const char *layer_name_of(const struct stack *stack);
bool stack_is_backward(const struct stack *stack);
