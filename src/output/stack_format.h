// Prints stacks, for people and as JSON.
#pragma once

#include "analysis/stacks/stacks.h"
#include "output/json.h"

#include <stdio.h>

// Unless it is to be whole, only the user's innermost frames are shown.
void format_stack_text(struct buffer *out, const struct stack *stack, int indent, bool is_whole);
void print_stack_text(FILE *out, const struct stack *stack, int indent, bool is_whole);
// NULL is null.
void json_stack(struct json *json, const char *key, const struct stack *stack);

// Says on stderr why some frames have no lines, if that can be helped.
void stacks_explain_missing_lines(const struct stacks *stacks);
