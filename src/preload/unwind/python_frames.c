#include "preload/unwind/python_frames.h"

#include "base/map.h"
#include "base/os/peek.h"
#include "preload/unwind/python_lines.h"

#include <string.h>

enum {
    CACHE_BITS = 14,
    CACHE_WAYS = 2,
    TEXT_MAX = 1024,
    SHORT_SPAN = 32,
    TABLE_KEPT_MAX = 128 * 1024
};

struct span {
    const uint8_t *data;
    size_t size;
    size_t unit; // Bytes in a character.
};

// A code object's address is soon reused by another, and so are those of its strings. A cached
// frame therefore keeps copies of all that it came from, and is used only while they are equal.
struct cached_frame {
    int32_t offset;
    int32_t first_line;
    arena_id name, file, table;
    uint32_t table_used;
    frame_id frame;
};

struct walk {
    const struct python_layout *layout;
    const void *code_type;
    bool is_careful;
    struct copier *copier; // For a thread that runs on meanwhile.
};

static _Atomic arena_id cache[(1 << CACHE_BITS) + CACHE_WAYS];

static ALWAYS_INLINE bool can_read(const struct walk *walk, const uint8_t *address, size_t size)
{
    return address &&
           (LIKELY(!walk->is_careful) ||
            ((uintptr_t)address % 8 == 0 && peek_is_readable((uintptr_t)address, size, false)));
}

// Where those bytes can be read, or NULL.
static ALWAYS_INLINE const uint8_t *view(const struct walk *walk, const uint8_t *address,
                                         size_t size)
{
    if (walk->copier)
        return copier_take(walk->copier, (uintptr_t)address, size);
    return can_read(walk, address, size) ? address : NULL;
}

#define FIELD(type, object, offset) (*(type const *)(const void *)((object) + (offset)))
#define POINTER(object, offset) FIELD(uint8_t *, object, offset)
#define CAN_READ_FIELD(walk, object, offset) can_read(walk, object, (offset) + sizeof(void *))

static ALWAYS_INLINE bool read_string(const struct walk *walk, const uint8_t *string,
                                      struct span *out)
{
    const uint8_t *head = view(walk, string, PYTHON_STRING_STATE + sizeof(void *));
    if (!head)
        return false;
    uint8_t state = head[PYTHON_STRING_STATE];
    bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
    size_t unit = state >> 2 & 7;
    size_t start = is_ascii ? walk->layout->ascii_text : walk->layout->other_text;
    size_t length = min_u64(FIELD(uint64_t, head, PYTHON_OBJECT_LENGTH), TEXT_MAX);
    // Only an instance of a subclass of str keeps its characters elsewhere.
    static const _Alignas(8) uint8_t unknown[8] = "?";
    *out = (struct span){unknown, 1, 1};
    if (!is_compact)
        return true;
    const uint8_t *whole = unit && unit <= 4 ? view(walk, string, start + length * unit) : NULL;
    if (whole)
        *out = (struct span){whole + start, length * unit, unit};
    return whole;
}

static __attribute__((noinline)) name_id add_as_utf8(struct span text)
{
    char out[TEXT_MAX + 4];
    size_t length = 0;
    for (size_t at = 0; at < text.size && length < TEXT_MAX; at += text.unit) {
        uint32_t code = 0;
        memcpy(&code, text.data + at, text.unit);
        // A file name's undecodable bytes are held as these surrogates.
        bool is_byte = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff);
        unsigned extra = is_byte ? 0 : 1 + (code >= 0x800) + (code >= 0x10000);
        out[length++] = (char)(is_byte ? code : 0xff80U >> extra | code >> 6 * extra);
        while (extra--)
            out[length++] = (char)(0x80 | (code >> 6 * extra & 0x3f));
    }
    out[length] = '\0';
    return names_add(out);
}

// Most are a few words long, and a call to memcmp would cost more than comparing them.
static ALWAYS_INLINE bool is_copy_of(arena_id id, struct span span, size_t compared)
{
    const uint8_t *copy = interned_bytes(id);
    if (interned_at(id)->size != span.size)
        return false;
    if (compared > SHORT_SPAN)
        return memcmp(copy, span.data, compared) == 0;
    // Both are aligned, so a word that holds their last byte can be read.
    uint64_t difference = 0;
    size_t at = 0;
    for (; at + sizeof difference <= compared; at += sizeof difference)
        difference |= FIELD(uint64_t, copy, at) ^ FIELD(uint64_t, span.data, at);
    if (at < compared)
        difference |= (FIELD(uint64_t, copy, at) ^ FIELD(uint64_t, span.data, at))
                      << (64 - 8 * (compared - at));
    return difference == 0;
}

// Such as "Model" for "build.<locals>.Model.forward". Zero for a plain function.
static name_id class_of(const struct walk *walk, const uint8_t *code, struct span name)
{
    struct span text;
    uint8_t offset = walk->layout->code_qualified_name;
    if (!offset || !read_string(walk, POINTER(code, offset), &text) ||
        text.size / text.unit <= name.size / name.unit + 1)
        return 0;
    size_t end = text.size - (name.size / name.unit + 1) * text.unit, start = end;
    while (start > 0 && load_integer(text.data + start - text.unit, text.unit) != '.')
        start -= text.unit;
    return text.data[start] == '<'
               ? 0
               : add_as_utf8((struct span){text.data + start, end - start, text.unit});
}

static __attribute__((noinline)) frame_id learn(struct walk walk, const uint8_t *code,
                                                struct cached_frame entry, struct span name,
                                                struct span file, struct span table,
                                                _Atomic arena_id *place)
{
    if (arena_used() >= STACKS_ARENA_LIMIT)
        return 0;

    struct python_line found = python_find_line(walk.layout->minor, table.data, table.size,
                                                entry.first_line, entry.offset);
    entry.frame = frame_add((struct frame){.class_name = class_of(&walk, code, name),
                                           .function = add_as_utf8(name),
                                           .file = add_as_utf8(file),
                                           .line = found.line > 0 ? (uint32_t)found.line : 0});
    entry.name = intern(name.data, name.size, STACKS_ARENA_LIMIT);
    entry.file = intern(file.data, file.size, STACKS_ARENA_LIMIT);
    if (table.size <= TABLE_KEPT_MAX)
        entry.table = intern(table.data, table.size, STACKS_ARENA_LIMIT);
    entry.table_used = (uint32_t)found.table_used;
    if (entry.name && entry.file && entry.table)
        atomic_store(place, intern(&entry, sizeof entry, STACKS_ARENA_LIMIT));
    return entry.frame;
}

static ALWAYS_INLINE int32_t instruction_offset(const struct python_layout *layout,
                                                const uint8_t *frame, const uint8_t *code)
{
    if (layout->code_bytecode)
        return (int32_t)((uintptr_t)POINTER(frame, layout->frame_position) - (uintptr_t)code -
                         layout->code_bytecode);
    return (int32_t)(FIELD(uint32_t, frame, layout->frame_position) * (layout->minor == 9 ? 1 : 2));
}

// False if the frame is not what the layout says.
static ALWAYS_INLINE bool identify(const struct walk *walk, const uint8_t *frame, frame_id *id)
{
    const struct python_layout *layout = walk->layout;
    const uint8_t *address = as_pointer(python_code_of(layout, frame));
    const uint8_t *code = view(walk, address, layout->code_lines + sizeof(void *));
    struct span spans[3];
    if (!code || POINTER(code, PYTHON_OBJECT_TYPE) != walk->code_type ||
        !read_string(walk, POINTER(code, layout->code_name), &spans[0]) ||
        !read_string(walk, POINTER(code, layout->code_file), &spans[1]))
        return false;
    // A specialised call of a class runs under a helper frame, which tracebacks hide too.
    *id = PYTHON_HIDDEN_FRAME;
    if (POINTER(code, layout->code_name) == POINTER(code, layout->code_file) &&
        spans[0].size == strlen("__init__") &&
        memcmp(spans[0].data, "__init__", spans[0].size) == 0)
        return true;
    const uint8_t *table = view(walk, POINTER(code, layout->code_lines), PYTHON_BYTES_DATA);
    size_t table_size = table ? FIELD(size_t, table, PYTHON_OBJECT_LENGTH) : 0;
    if (!table || table_size > INT32_MAX ||
        !(table = view(walk, POINTER(code, layout->code_lines), PYTHON_BYTES_DATA + table_size)))
        return false;
    spans[2] = (struct span){table + PYTHON_BYTES_DATA, table_size, 1};

    struct cached_frame wanted = {instruction_offset(layout, frame, address),
                                  .first_line = FIELD(int32_t, code, layout->code_first_line)};
    uint64_t key = (uintptr_t)address + ((uint64_t)(uint32_t)wanted.offset << 32);
    _Atomic arena_id *ways = &cache[key * GOLDEN_RATIO >> (64 - CACHE_BITS)];
    size_t way = 0;
    for (arena_id held; way < CACHE_WAYS && (held = atomic_load(&ways[way])); way++) {
        const struct cached_frame *known = interned_bytes(held);
        *id = known->frame;
        if (known->offset == wanted.offset && known->first_line == wanted.first_line &&
            is_copy_of(known->name, spans[0], spans[0].size) &&
            is_copy_of(known->file, spans[1], spans[1].size) &&
            is_copy_of(known->table, spans[2], known->table_used))
            return true;
    }
    *id = learn(*walk, code, wanted, spans[0], spans[1], spans[2],
                &ways[way < CACHE_WAYS ? way : key / 16 % CACHE_WAYS]);
    return true;
}

static const uint8_t *innermost_frame(const struct python_layout *layout, const uint8_t *thread)
{
    if (layout->thread_frame)
        return POINTER(thread, layout->thread_frame);
    return POINTER(POINTER(thread, layout->thread_cframe), layout->cframe_frame);
}

static ALWAYS_INLINE bool walk_frames(const struct walk *walk, const uint8_t *thread,
                                      struct python_frames *out)
{
    const struct python_layout *layout = walk->layout;
    if (!CAN_READ_FIELD(walk, thread, layout->thread_id))
        return false;
    const uint8_t *cframe = layout->thread_cframe ? POINTER(thread, layout->thread_cframe) : NULL;
    if (layout->thread_cframe && !CAN_READ_FIELD(walk, cframe, layout->cframe_previous))
        return false;
    const uint8_t *frame = innermost_frame(layout, thread);
    size_t anchored = 0;
    for (size_t steps = 0; frame && out->count < PYTHON_MAX_FRAMES && steps < 4 * PYTHON_MAX_FRAMES;
         frame = POINTER(frame, layout->frame_previous), steps++) {
        if (!CAN_READ_FIELD(walk, frame, max_u64(layout->frame_position, 72)))
            return false;
        uintptr_t anchor = 0;
        if (python_is_shim(layout, frame)) {
            anchor = (uintptr_t)frame;
        } else if (identify(walk, frame, &out->frames[out->count])) {
            out->anchors[out->count] = layout->minor > 9 ? UINTPTR_MAX : 0;
            out->count += out->frames[out->count] != PYTHON_HIDDEN_FRAME;
        } else if (walk->is_careful) {
            return false;
        }
        bool is_entry = !layout->frame_is_entry || frame[layout->frame_is_entry];
        if (layout->cframe_previous && is_entry &&
            CAN_READ_FIELD(walk, cframe, layout->cframe_previous)) {
            anchor = (uintptr_t)cframe;
            cframe = POINTER(cframe, layout->cframe_previous);
        }
        while (anchor && anchored < out->count)
            out->anchors[anchored++] = anchor;
    }
    out->is_cut = frame != NULL;
    return true;
}

void python_read_frames(const struct interpreter *interpreter, const void *thread_state,
                        struct python_frames *out)
{
    const struct python_layout *layout = interpreter->layout;
    if (LIKELY(atomic_load(interpreter->is_proven))) {
        walk_frames(&(struct walk){layout, interpreter->code_type, .is_careful = false},
                    thread_state, out);
    } else if (!walk_frames(&(struct walk){layout, interpreter->code_type, .is_careful = true},
                            thread_state, out)) {
        out->count = 0;
        python_give_up();
    } else if (out->count) {
        atomic_store(interpreter->live_state,
                     FIELD(uint64_t, (const uint8_t *)thread_state, PYTHON_THREAD_INTERPRETER));
        atomic_store(interpreter->is_proven, true);
    }
}

void python_read_others_frames(const struct interpreter *interpreter, const void *thread_state,
                               uint64_t pthread, struct python_frames *out)
{
    struct walk walk = {interpreter->layout, interpreter->code_type, .is_careful = true};
    const uint8_t *thread = thread_state;
    if (!CAN_READ_FIELD(&walk, thread, walk.layout->thread_id) ||
        FIELD(uint64_t, thread, walk.layout->thread_id) != pthread ||
        !walk_frames(&walk, thread, out))
        out->count = 0;
}

bool python_identify_copy(const struct interpreter *interpreter, struct copier *copier,
                          const uint8_t *frame, frame_id *id)
{
    return identify(&(struct walk){interpreter->layout, interpreter->code_type, true, copier},
                    frame, id);
}

name_id python_copy_text(const struct interpreter *interpreter, struct copier *copier,
                         uint64_t string)
{
    struct span text;
    return read_string(&(struct walk){interpreter->layout, .copier = copier}, as_pointer(string),
                       &text)
               ? add_as_utf8(text)
               : 0;
}

bool python_is_running_exit_finalizers(void)
{
    const struct interpreter *interpreter = python_interpreter();
    const void *thread_state = python_own_state();
    if (!interpreter || !thread_state || !atomic_load(interpreter->is_proven))
        return false;
    struct walk walk = {interpreter->layout, interpreter->code_type, .is_careful = false};
    const uint8_t *root = NULL;
    for (const uint8_t *frame = innermost_frame(walk.layout, thread_state); frame;
         frame = POINTER(frame, walk.layout->frame_previous))
        root = python_is_shim(walk.layout, frame) ? root : frame;
    frame_id id = 0;
    return root && identify(&walk, root, &id) && id && id != PYTHON_HIDDEN_FRAME &&
           strcmp(names_text(((const struct frame *)interned_bytes(id))->function), "_exitfunc") ==
               0;
}
