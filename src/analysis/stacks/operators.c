#include "analysis/stacks/operators.h"

#include "analysis/stacks/owners.h"
#include "base/os/files.h"

#include <ctype.h>
#include <stdio.h>

// clang-format off
// Overloads in lower case, of operators that run on a device. Most others start with a capital.
static const char *const overloads[] = {
    "_out", "_grad_input", "_dim", "_dims", "_int", "_self", "_values", "_default", "_dtype", "_src",
    "_value", "_vec", "_stable", "_generator", "_start", "_step", "_low", "_input", "_mode",
    "_other", "_tensor", "_two", "_reduce", "_from", "_dim_max", "_dim_min", "_correction",
    "_no_stats", "_output", "_p", "_memory_format"};
// These only look as if they ended in one.
static const char *const whole_names[] = {
    "scatter_reduce", "index_reduce", "segment_reduce", "batch_norm_backward_reduce",
    "scalar_tensor", "to_padded_tensor", "resize_output"};
// clang-format on

static bool is_whole(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(whole_names); i++)
        if (text_ends_with(name, whole_names[i]))
            return true;
    return false;
}

// The symbol has the operator's name and its overload's, with an underscore between them.
static void cut_overload(char *name)
{
    for (char *at = name + strspn(name, "_"); *at; at++) {
        bool is_in_place = at[0] == '_' && at[1] == '_' && at[2];
        if (is_in_place || (at[0] == '_' && isupper((unsigned char)at[1]))) {
            at[is_in_place + (is_in_place && at[2] == '_')] = '\0';
            break;
        }
    }
    for (size_t i = 0; i < COUNT_OF(overloads) && !is_whole(name); i++) {
        size_t length = strlen(name), ending = strlen(overloads[i]);
        if (length > ending && text_ends_with(name, overloads[i])) {
            name[length - ending] = '\0';
            i = SIZE_MAX;
        }
    }
}

// Compiled code calls an operator by its name, and so reaches only the wrapper of its kernel.
struct operator_name operator_of(const struct stack *stack)
{
    struct operator_name name = {""};
    for (size_t i = 0; i < stack->count && !frame_starts_forward(stack->frames[i]); i++) {
        const char *function = stack->frames[i]->function;
        const char *start = after_prefix(function, "at::_ops::");
        size_t length = start ? strcspn(start, ":") : 0;
        if (start && after_prefix(start + length, "::call")) {
            snprintf(name.text, sizeof name.text, "aten::%.*s", (int)length, start);
            cut_overload(name.text + strlen("aten::"));
            break;
        }
    }
    return name;
}

// A container only passes a call on, and a traced graph has a forward() but is no layer.
bool frame_is_of_layer(const struct source_frame *frame)
{
    return frame->kind == FRAME_PYTHON && strcmp(frame->function, "forward") == 0 &&
           frame->file[0] != '<' && !strstr(frame->file, "/torch/_") &&
           !text_ends_with(frame->file, "/torch/nn/modules/container.py");
}

struct layer layer_of(const struct stack *stack)
{
    struct layer layer = {0};
    for (size_t i = 0; i < stack->count && !layer.caller; i++) {
        const struct source_frame *frame = stack->frames[i];
        // An autograd function has a forward() too, which its apply() calls.
        if (layer.forward && text_ends_with(frame->file, "/torch/autograd/function.py"))
            layer.forward = NULL;
        else if (layer.forward && (frame_is_of_layer(frame) || frame->is_users))
            layer.caller = frame;
        else if (frame_is_of_layer(frame))
            layer.forward = frame;
    }
    return layer;
}

struct operator_name layer_title(const struct source_frame *forward)
{
    struct operator_name name;
    snprintf(name.text, sizeof name.text, "%s%s", forward->class_name[0] ? "" : "forward in ",
             forward->class_name[0] ? forward->class_name : basename(forward->file));
    return name;
}

const char *layer_name_of(const struct stack *stack)
{
    const struct source_frame *forward = layer_of(stack).forward;
    return forward && forward->class_name[0] ? forward->class_name : NULL;
}

bool stack_is_backward(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        if (frame_starts_forward(stack->frames[i]))
            return true;
    return false;
}
