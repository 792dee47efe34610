#include "output/stack_format.h"

#include "analysis/stacks/owners.h"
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

void format_stack_text(struct buffer *out, const struct stack *stack, int indent, bool is_whole)
{
    bool has_users = innermost_users_frame(stack) != NULL;
    size_t limit = has_users ? USERS_FRAMES_SHOWN : OTHER_FRAMES_SHOWN, wanted = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct source_frame *frame = stack->frames[i];
        bool is_wanted = frame->kind != FRAME_REMARK &&
                         (has_users ? frame->is_users : !frame_is_plumbing(frame));
        if (is_whole || (is_wanted && wanted++ < limit))
            append_frame(out, frame, indent);
    }
    if (wanted > limit)
        buffer_printf(out, "%*s... and %zu more\n", indent, "", wanted - limit);
    for (size_t i = 0; i < stack->count && !is_whole; i++)
        if (stack->frames[i]->kind == FRAME_REMARK || (i == 0 && !wanted))
            append_frame(out, stack->frames[i], indent);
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
