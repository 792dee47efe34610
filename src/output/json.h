// Members of a JSON object. Each starts with a comma, so an object's first is written by hand.
#pragma once

#include "analysis/stacks/stacks.h"

#include <stdio.h>

// NULL and the empty text are null.
void json_text(FILE *out, const char *key, const char *text);
void json_number(FILE *out, const char *key, uint64_t value);
void json_number_if(FILE *out, const char *key, uint64_t value, bool is_known);
void json_flag(FILE *out, const char *key, bool value);
void json_stack(FILE *out, const char *key, const struct stack *stack);

// What goes before an element of an array that is held in `items`.
static inline const char *json_comma(const void *item, const struct buffer *items)
{
    return item == items->data ? "" : ", ";
}
