#include "server/writing.h"

#include "analysis/stacks/owners.h"
#include "output/short_names.h"

void names_print_stack(struct names *names, const struct stack *stack)
{
    json_array(&names->json, "stack");
    for (size_t i = stack->count; i-- > 0;) {
        const struct source_frame *frame = stack->frames[i];
        if (frame_is_plumbing(frame) && !frame->is_users)
            continue;
        *(const void **)must_row(&names->frames, &names->frame_positions, (uintptr_t)frame,
                                 sizeof(void *)) = frame;
        json_number(&names->json, NULL, map_get(&names->frame_positions, (uintptr_t)frame) - 1);
    }
    json_end(&names->json);
}

void names_print_time(struct names *names, const char *key, uint64_t time_ns)
{
    json_number(&names->json, key, time_ns - min_u64(time_ns, names->start_ns));
}

void names_print_frames(struct names *names)
{
    struct json *json = &names->json;
    json_array(json, "frames");
    for (size_t i = 0; i < BUFFER_COUNT(&names->frames, void *); i++) {
        const struct source_frame *frame =
            BUFFER_ITEMS(&names->frames, const struct source_frame *)[i];
        if (frame->is_users && frame->line)
            sources_add(names->sources, frame->file);
        json_object(json, NULL);
        json_number(json, "line", frame->line);
        print_short_name(json, "function", frame->function, NAME_WIDTH);
        json_text_if_any(json, "file", frame->file[0] ? frame->file : basename(frame->module));
        json_flag(json, "user", frame->is_users);
        json_flag(json, "python", frame->kind == FRAME_PYTHON);
        json_end(json);
    }
    json_end(json);
    buffer_free(&names->frames);
    map_free(&names->frame_positions);
}

void print_short_name(struct json *json, const char *key, const char *name, size_t width)
{
    char *text = short_name(name, width);
    json_text_if_any(json, key, text);
    free(text);
}

void print_text(struct json *json, const char *key, struct buffer *text)
{
    json_text(json, key, text->size ? must_have(text->data) : "");
    buffer_free(text);
}

void print_numbers(struct json *json, const char *key, const uint64_t *values, size_t count)
{
    json_array(json, key);
    for (size_t i = 0; i < count; i++)
        json_number(json, NULL, values[i]);
    json_end(json);
}

void print_sparse(struct json *json, const char *key, uint64_t *values, size_t count)
{
    json_array(json, key);
    for (size_t i = 0; i < count; i++)
        if ((int64_t)values[i] > 0)
            print_numbers(json, NULL, (uint64_t[]){i, values[i]}, 2);
    json_end(json);
    free(values);
}
