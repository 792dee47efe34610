#include "output/stack_format.h"

#include "analysis/stacks/operators.h"
#include "analysis/stacks/owners.h"
#include "format/schema.h"
#include "output/text.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    USERS_FRAMES_SHOWN = 6,
    OTHER_FRAMES_SHOWN = 3,
    FUNCTION_WIDTH = 72,
    BINARIES_NAMED = 3
};

static void append_plain(struct buffer *out, const char *text)
{
    append_text(out, text, strlen(text), QUOTE_NONE);
}

static void append_frame(struct buffer *out, const struct source_frame *frame, int indent)
{
    buffer_printf(out, "%*s", indent, "");
    append_clipped(out, frame->function, FUNCTION_WIDTH);
    if (frame->file[0]) {
        append_word(out, "  at ");
        append_plain(out, frame->file);
        buffer_printf(out, ":%" PRIu64 "%s", frame->line,
                      frame->kind == FRAME_INLINED ? " (inlined)" : "");
    } else if (frame->module[0] && !frame->is_nameless) {
        append_word(out, "  in ");
        append_plain(out, basename(frame->module));
    }
    append_word(out, "\n");
}

static void append_part(struct buffer *out, const struct source_frame *const *frames, size_t count,
                        int indent)
{
    bool has_users = false;
    for (size_t i = 0; i < count; i++)
        has_users |= frames[i]->is_users;
    size_t limit = has_users ? USERS_FRAMES_SHOWN : OTHER_FRAMES_SHOWN, wanted = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_wanted = frames[i]->kind != FRAME_REMARK &&
                         (has_users ? frames[i]->is_users : !frame_is_plumbing(frames[i]));
        if (is_wanted && wanted++ < limit)
            append_frame(out, frames[i], indent);
    }
    if (wanted > limit)
        buffer_printf(out, "%*s... and %zu more\n", indent, "", wanted - limit);
    for (size_t i = 0; i < count; i++)
        if (frames[i]->kind == FRAME_REMARK ? !frame_starts_forward(frames[i]) : i == 0 && !wanted)
            append_frame(out, frames[i], indent);
}

void format_stack_text(struct buffer *out, const struct stack *stack, int indent, bool is_whole)
{
    size_t end = 0;
    for (; end < stack->count && (is_whole || !frame_starts_backward_call(stack->frames[end]));
         end++)
        if (is_whole)
            append_frame(out, stack->frames[end], indent);
    if (!is_whole)
        append_part(out, stack->frames, end, indent);
    if (end < stack->count) {
        append_frame(out, stack->frames[end], indent);
        append_part(out, stack->frames + end + 1, stack->count - end - 1, indent + 2);
    } else if (!is_whole && stack_is_backward(stack)) {
        buffer_printf(out, "%*s%s\n", indent, "", REMARK_OF_BACKWARD);
    }
    if (!stack->count)
        buffer_printf(out, "%*s(no stack was recorded: see CUTRACE_STACKS)\n", indent, "");
}

void json_stack(struct json *json, const char *key, const struct stack *stack)
{
    static const char *const kinds[] = {"native", "inlined", "python", "remark"};
    if (!stack) {
        json_null(json, key);
        return;
    }
    json_array(json, key);
    for (size_t i = 0; i < stack->count; i++) {
        const struct source_frame *frame = stack->frames[i];
        json_object(json, NULL);
        json_text(json, "function", frame->function);
        json_text(json, "file", frame->file);
        json_number(json, "line", frame->line);
        json_text(json, "module", frame->module);
        json_text(json, "type", kinds[frame->kind]);
        json_flag(json, "user", frame->is_users);
        json_end(json);
    }
    json_end(json);
}

void print_stack_text(FILE *out, const struct stack *stack, int indent, bool is_whole)
{
    struct buffer text = {0};
    format_stack_text(&text, stack, indent, is_whole);
    if (text.failed)
        out_of_memory();
    if (text.size)
        fwrite(text.data, 1, text.size, out);
    buffer_free(&text);
}

void stacks_explain_missing_lines(const struct stacks *stacks)
{
    size_t count = 0;
    BUFFER_FOR_EACH(const struct debug_binary, binary, &stacks->lines.binaries) {
        struct source_frame frame = {"", "", .module = binary->file->path};
        if (binary->state != BINARY_FOUND && frame_belongs_to_user(&frame) &&
            count++ < BINARIES_NAMED)
            diagnostic("%s %s, so its frames have no lines: give the folder of the traced build "
                       "to --debug-dir",
                       binary->file->path,
                       binary->state == BINARY_HAS_CHANGED ? "has changed since it was traced"
                                                           : "is not on this machine");
    }
}
