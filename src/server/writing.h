// What the parts of a process's names, and of its windows, are written with.
#pragma once

#include "analysis/stacks/stacks.h"
#include "server/cells.h"
#include "server/sources.h"

enum {
    MOST_POINTS = 200,
    NAME_WIDTH = 110
};

struct names {
    struct json json;
    struct stacks *stacks;
    struct sources *sources;
    uint64_t start_ns;
    struct buffer frames; // Of pointers.
    struct map frame_positions;
};

// As the member "stack": positions among the frames, outermost first. Plumbing is left out.
void names_print_stack(struct names *names, const struct stack *stack);
void names_print_time(struct names *names, const char *key, uint64_t time_ns);
// After the last stack. It frees them.
void names_print_frames(struct names *names);

// A window's bins, and the points that its charts have.
struct window {
    size_t first_bin, end_bin, bins_per_point, points;
};

// Zero before the window.
static inline size_t window_point(const struct window *window, const struct cell *cell)
{
    return cell->key.bin < window->first_bin
               ? 0
               : 1 + (cell->key.bin - window->first_bin) / window->bins_per_point;
}

static inline void *zeros(size_t count, size_t size)
{
    return must_have(calloc(count + 1, size));
}

void print_short_name(struct json *json, const char *key, const char *name, size_t width);
// It empties the text.
void print_text(struct json *json, const char *key, struct buffer *text);
void print_numbers(struct json *json, const char *key, const uint64_t *values, size_t count);
// Pairs of a position and a value, for those above zero. It frees them.
void print_sparse(struct json *json, const char *key, uint64_t *values, size_t count);
