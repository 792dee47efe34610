#include "analysis/findings/place.h"

#include "analysis/stacks/owners.h"

#include <stdio.h>

// A path's end says more than its start.
void place_set_stack(struct place *place, const struct stack *stack)
{
    struct place_frame *next = place->frames;
    for (size_t i = 0; i < stack->count && next < place->frames + PLACE_FRAMES; i++) {
        const struct source_frame *frame = stack->frames[i];
        if (!frame_is_users(frame))
            continue;
        size_t length = strlen(frame->file);
        snprintf(next->function, sizeof next->function, "%s", frame->function);
        snprintf(next->file, sizeof next->file, "%s",
                 frame->file + length - min_u64(length, sizeof next->file - 1));
        next++->line = frame->line;
    }
}

bool places_are_equal(const struct place *a, const struct place *b)
{
    const struct place_frame *first = a->frames, *second = b->frames;
    return first->line == second->line && strcmp(first->file, second->file) == 0 &&
           strcmp(first->function, second->function) == 0;
}
