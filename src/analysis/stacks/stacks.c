#include "analysis/stacks/stacks.h"

#include "analysis/stacks/doings.h"
#include "analysis/stacks/owners.h"
#include "base/demangle.h"
#include "format/memory_schema.h"
#include "format/schema.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_FRAMES = 1024,
    MAX_BUILD_ID = 32
};

struct stored_frame {
    const struct binary_file *binary;
    uint64_t offset, line;
    const char *function, *file, *class_name;
    const struct stack *resolved; // One frame for each inlined function.
};

struct stored_stack {
    const struct stack *resolved;
    size_t size;
    uint8_t frame_ids[];
};

static const char *text_at(struct stacks *stacks, struct bytes message, uint32_t field)
{
    struct bytes text = proto_find(message, field).bytes;
    return set_add_text(&stacks->texts, text.data, text.size);
}

static const char *lasting(struct stacks *stacks, const char *text)
{
    return set_add_text(&stacks->texts, text, strlen(text));
}

static const struct binary_file *read_binary(struct stacks *stacks, struct bytes message)
{
    struct bytes id = proto_find(message, BINARY_BUILD_ID).bytes;
    char digits[2 * MAX_BUILD_ID + 1] = "";
    for (size_t i = 0; i < id.size && i < MAX_BUILD_ID; i++)
        snprintf(digits + 2 * i, 3, "%02x", id.data[i]);
    struct binary_file file = {text_at(stacks, message, BINARY_PATH), lasting(stacks, digits),
                               proto_find(message, BINARY_FILE_SIZE).value,
                               proto_find(message, BINARY_MODIFIED).value};
    return set_add(&stacks->files, &file, sizeof file, sizeof file);
}

static void *store(struct stacks *stacks, struct map *map, uint64_t id, size_t size)
{
    free(as_pointer(map_get(map, id)));
    void *stored = must_have(calloc(1, size));
    must_put(map, id, (uintptr_t)stored);
    stacks->stored_bytes += size + 4 * sizeof(struct map_entry);
    return stored;
}

bool stacks_define(struct stacks *stacks, struct bytes fields)
{
    struct proto_field definition = {0};
    proto_next(&fields, &definition);
    struct bytes message = definition.bytes;
    uint64_t id = proto_find(message, DEFINITION_ID).value;
    if (definition.number == LEDGER_BINARY) {
        must_put(&stacks->binaries, id, (uintptr_t)read_binary(stacks, message));
        stacks->stored_bytes += 4 * sizeof(struct map_entry);
    } else if (definition.number == LEDGER_FRAME) {
        struct stored_frame *frame = store(stacks, &stacks->stored_frames, id, sizeof *frame);
        *frame = (struct stored_frame){
            as_pointer(map_get(&stacks->binaries, proto_find(message, FRAME_BINARY).value)),
            proto_find(message, FRAME_OFFSET).value,
            proto_find(message, FRAME_LINE).value,
            text_at(stacks, message, FRAME_FUNCTION),
            .file = text_at(stacks, message, FRAME_FILE),
            text_at(stacks, message, FRAME_CLASS)};
    } else if (definition.number == LEDGER_STACK) {
        struct bytes ids = proto_find(message, STACK_FRAMES).bytes;
        struct stored_stack *stack =
            store(stacks, &stacks->stored_stacks, id, sizeof *stack + ids.size);
        stack->size = ids.size;
        if (ids.size)
            memcpy(stack->frame_ids, ids.data, ids.size);
    }
    return stacks->stored_bytes + stacks->texts.bytes + stacks->files.bytes + stacks->lists.bytes <
           TRACE_MAX_LABEL_BYTES;
}

// The compiler's copies and parts of a function, such as "load.constprop.0", are that function.
static const char *function_name(struct stacks *stacks, const char *symbol)
{
    static char room[32 * KIB];
    const char *name = demangle(symbol, room, sizeof room);
    const char *clone = strstr(name, " [clone .");
    size_t length = clone ? (size_t)(clone - name) : strlen(name);
    if (!strpbrk(name, "(< ") && name[0] != '.')
        length = strcspn(name, ".@");
    return set_add_text(&stacks->texts, name, length);
}

static const char *full_path(struct stacks *stacks, const struct source_line *line)
{
    char path[2 * PATH_MAX];
    const char *file = line->file ?: "";
    bool is_relative = file[0] && file[0] != '/' && line->folder && line->folder[0] == '/';
    snprintf(path, sizeof path, "%s%s%s", is_relative ? line->folder : "", is_relative ? "/" : "",
             file + (is_relative && strncmp(file, "./", 2) == 0 ? 2 : 0));
    return lasting(stacks, path);
}

struct frame_list {
    size_t count;
    const struct source_frame *frames[MAX_FRAMES];
};

static void add_frame(struct stacks *stacks, struct frame_list *list, struct source_frame frame)
{
    frame.is_users = frame_belongs_to_user(&frame);
    frame.doing = (uint8_t)doing_of_frame(&frame);
    list->frames[list->count++] =
        set_add(&stacks->frames, &frame, sizeof frame, offsetof(struct source_frame, module));
}

static const struct stack *finish_list(struct stacks *stacks, const struct frame_list *list)
{
    size_t size = offsetof(struct frame_list, frames) + list->count * sizeof(void *);
    return set_add(&stacks->lists, list, size, size);
}

static void add_native_frames(struct stacks *stacks, struct frame_list *list,
                              const struct stored_frame *stored)
{
    struct source_line lines[MAX_INLINED];
    size_t count = source_lines_find(&stacks->lines, stored->binary, stored->offset,
                                     !stored->function[0], lines);
    // The stored name comes first, so that it is the same on every machine.
    if (stored->function[0])
        lines[count - 1].function = stored->function;
    for (size_t i = 0; i < count; i++) {
        char place[NAME_MAX + 32];
        snprintf(place, sizeof place, "%.*s+0x%" PRIx64, NAME_MAX, basename(stored->binary->path),
                 stored->offset);
        const char *function = lines[i].function;
        add_frame(stacks, list,
                  (struct source_frame){
                      function ? function_name(stacks, function) : lasting(stacks, place),
                      full_path(stacks, &lines[i]), lines[i].line, stored->binary->path,
                      stored->offset, i + 1 < count ? FRAME_INLINED : FRAME_NATIVE, !function,
                      .class_name = ""});
    }
}

static const struct stack *resolve_frame(struct stacks *stacks, struct stored_frame *stored)
{
    if (stored->resolved)
        return stored->resolved;
    struct frame_list list;
    list.count = 0;
    if (stored->binary)
        add_native_frames(stacks, &list, stored);
    else
        add_frame(stacks, &list,
                  (struct source_frame){stored->function, stored->file, stored->line, "",
                                        .kind = stored->file[0] ? FRAME_PYTHON : FRAME_REMARK,
                                        .class_name = stored->class_name});
    return stored->resolved = finish_list(stacks, &list);
}

// nvcc gives each kernel a function of the same name on the host, which calls a stub. Its line is
// that of the kernel's definition, and not of a launch.
static bool is_kernels_shell(const struct source_frame *frame, const struct source_frame *callee)
{
    if (frame->kind > FRAME_INLINED || !strstr(callee->function, "__device_stub_"))
        return false;
    size_t end = strcspn(frame->function, "<"), start = 0;
    const char *arguments = memrchr(frame->function, '(', end);
    end = arguments && arguments[1] != 'a' ? (size_t)(arguments - frame->function) : end;
    for (size_t i = 0; i < end; i++)
        start = strchr(": ", frame->function[i]) ? i + 1 : start;
    return end > start &&
           memmem(callee->function, strlen(callee->function), frame->function + start, end - start);
}

// What called the engine may be the user's backward(), which must not hide the forward call.
static void leave_engine(struct frame_list *list)
{
    for (size_t i = list->count; i-- > 0 && list->frames[i]->kind != FRAME_REMARK;)
        if (after_prefix(list->frames[i]->function, "torch::autograd::Engine::evaluate_function"))
            list->count = i;
}

static void append_frames(struct frame_list *list, const struct stack *part)
{
    for (size_t i = 0; i < part->count && list->count < MAX_FRAMES; i++) {
        const struct source_frame *frame = part->frames[i];
        if (frame_starts_forward(frame))
            leave_engine(list);
        if (!list->count || strstr(frame->function, "__device_stub_") ||
            !is_kernels_shell(frame, list->frames[list->count - 1]))
            list->frames[list->count++] = frame;
    }
}

const struct stack *stacks_resolve(struct stacks *stacks, uint64_t id)
{
    struct stored_stack *stored = as_pointer(map_get(&stacks->stored_stacks, id));
    if (stored && stored->resolved)
        return stored->resolved;
    struct frame_list list;
    list.count = 0;
    struct bytes ids = {stored ? stored->frame_ids : NULL, stored ? stored->size : 0};
    for (uint64_t frame_id; list.count < MAX_FRAMES && proto_take_varint(&ids, &frame_id);) {
        struct stored_frame *frame = as_pointer(map_get(&stacks->stored_frames, frame_id));
        if (frame)
            append_frames(&list, resolve_frame(stacks, frame));
    }
    const struct stack *stack = finish_list(stacks, &list);
    if (stored)
        stored->resolved = stack;
    return stack;
}

static void free_stored(struct map *map)
{
    for (size_t i = 0; i < map->capacity; i++)
        free(as_pointer(map->entries[i].value));
    map_free(map);
}

void stacks_end_process(struct stacks *stacks)
{
    map_free(&stacks->binaries);
    free_stored(&stacks->stored_frames);
    free_stored(&stacks->stored_stacks);
    stacks->stored_bytes = 0;
}

void stacks_free(struct stacks *stacks)
{
    stacks_end_process(stacks);
    source_lines_free(&stacks->lines);
    set_free(&stacks->texts);
    set_free(&stacks->files);
    set_free(&stacks->frames);
    set_free(&stacks->lists);
}
