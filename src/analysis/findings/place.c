#include "analysis/findings/place.h"

#include "analysis/stacks/operators.h"
#include "analysis/stacks/owners.h"

#include <inttypes.h>
#include <stdio.h>

// A path's end says more than its start.
void place_frame_set(struct place_frame *out, const struct source_frame *frame)
{
    if (!frame)
        return;
    size_t length = strlen(frame->file);
    snprintf(out->function, sizeof out->function, "%s", frame->function);
    snprintf(out->file, sizeof out->file, "%s",
             frame->file + length - min_u64(length, sizeof out->file - 1));
    out->line = frame->line;
}

void place_frames_set(struct place_frame out[PLACE_FRAMES], const struct stack *stack)
{
    size_t count = 0;
    for (size_t i = first_frame_outside_compilers(stack);
         i < stack->count && count < PLACE_FRAMES &&
         !(count && frame_starts_backward_call(stack->frames[i]));
         i++)
        if (stack->frames[i]->is_users)
            place_frame_set(&out[count++], stack->frames[i]);
}

void place_frame_append(struct buffer *text, const struct place_frame *frame)
{
    if (frame->file[0])
        buffer_printf(text, " at %s:%" PRIu64, basename(frame->file), frame->line);
    else if (frame->function[0])
        buffer_printf(text, " in %.100s", frame->function);
}

void place_set_stack(struct place *place, const struct stack *stack)
{
    place_frames_set(place->frames, stack);
    place->is_backward = stack_is_backward(stack);
}

bool places_are_equal(const struct place *a, const struct place *b)
{
    const struct place_frame *first = a->frames, *second = b->frames;
    return first->line == second->line && strcmp(first->file, second->file) == 0 &&
           strcmp(first->function, second->function) == 0;
}
