#include "preload/unwind/capture.h"

#include "base/map.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/python_frames.h"
#include "preload/unwind/walks.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>

enum {
    MAX_STEPS = 4 * STACK_MAX_FRAMES,
    MAX_REMARKS = 2
};

struct builder {
    frame_id frames[STACK_MAX_FRAMES];
    size_t count;
    size_t python_taken;
    bool is_cut;
    bool lacks_room;
    struct python_frames python;
    struct walk_trail trail;
};

static THREAD_LOCAL frame_id thread_remark;

static ALWAYS_INLINE void take_python_frame(struct builder *builder)
{
    frame_id frame = builder->python.frames[builder->python_taken++];
    builder->frames[builder->count++] = frame;
    builder->lacks_room |= !frame;
}

// Each Python frame goes just inside the native frame that runs it. The interpreter's own frames
// are left out: they change as it specialises a line, which would split one leak into several.
static void add_native_frames(struct builder *builder, struct registers at)
{
    const struct python_frames *python = &builder->python;
    size_t room = STACK_MAX_FRAMES - MAX_REMARKS - python->count;
    bool was_guess = false;
    for (size_t steps = 0; steps < MAX_STEPS && room > 0; steps++) {
        const struct call_point *point = native_point(at.pc);
        builder->lacks_room |= !point;
        if (!point || (was_guess && point->owner == OWNER_NONE))
            return;
        uintptr_t frame_start = at.sp;
        bool has_caller = native_step(&point->rule, &at);
        builder->trail.is_unfit |= point->is_guess || (!has_caller && point->rule.cfa != CFA_NONE);
        if (has_caller)
            walk_trail_add(&builder->trail, at.sp + (uintptr_t)(intptr_t)point->rule.return_offset);
        if (point->runs_bytecode && builder->python_taken < python->count &&
            !python->anchors[builder->python_taken])
            take_python_frame(builder);
        while (builder->python_taken < python->count &&
               python->anchors[builder->python_taken] - frame_start < at.sp - frame_start)
            take_python_frame(builder);
        if (point->owner != OWNER_CUTRACE &&
            (point->owner != OWNER_INTERPRETER || !python->count)) {
            builder->frames[builder->count++] = point->frame;
            room--;
        }
        // Past the last Python frame that was read, native ones would be out of their order.
        if (!has_caller || (python->is_cut && builder->python_taken == python->count))
            return;
        was_guess = point->is_guess;
    }
    builder->is_cut = true;
}

static __attribute__((noinline)) frame_id remark_on_thread(const struct other_thread *other)
{
    char name[16] = "", text[64];
    prctl(PR_GET_NAME, name);
    snprintf(text, sizeof text, "(no Python frames in thread %.16s)", other ? other->name : name);
    frame_id remark = frame_add_remark(text);
    thread_remark = other ? 0 : remark;
    return remark;
}

static uint64_t key_of_walk(struct registers from, const struct python_frames *python,
                            uint64_t interpreter_state)
{
    uint64_t key =
        hash_integer(from.pc ^ from.sp << 20) ^ native_generation() << 32 ^ thread_remark;
    for (size_t i = 0; i < python->count; i++)
        key = (key ^ key >> 29 ^ python->frames[i] ^ python->anchors[i] << 24) * GOLDEN_RATIO;
    return hash_integer(key ^ interpreter_state << 1 ^ python->is_cut);
}

static stack_id capture_with(const struct interpreter *interpreter, struct registers from,
                             const struct other_thread *other)
{
    struct builder builder;
    builder.count = builder.python_taken = builder.python.count = 0;
    builder.is_cut = builder.lacks_room = builder.python.is_cut = false;
    bool is_running = interpreter && !interpreter->is_finalizing();
    const void *thread_state = other ? other->python_state : python_own_state();
    if (is_running && thread_state && other)
        python_read_others_frames(interpreter, thread_state, other->pthread, &builder.python);
    else if (is_running && thread_state)
        python_read_frames(interpreter, thread_state, &builder.python);
    uint64_t key = key_of_walk(from, &builder.python, (interpreter != NULL) + is_running);
    builder.trail.sp = from.sp;
    builder.trail.count = 0;
    // Until a thread has its remark, the key does not tell it from another with the same stack.
    builder.trail.is_unfit = other || (is_running && !builder.python.count && !thread_remark);
    stack_id stack = builder.trail.is_unfit ? 0 : walks_recall(key, from.sp);
    if (stack)
        return stack;
    add_native_frames(&builder, from);
    while (builder.python_taken < builder.python.count)
        take_python_frame(&builder);

    if (builder.is_cut || builder.python.is_cut)
        builder.frames[builder.count++] = frame_add_remark("(more frames)");
    if (is_running && builder.python.count == 0)
        builder.frames[builder.count++] = thread_remark ?: remark_on_thread(other);
    else if (interpreter && !is_running)
        builder.frames[builder.count++] = frame_add_remark("(Python is shutting down)");
    builder.lacks_room |= builder.count && !builder.frames[builder.count - 1];
    if (!builder.lacks_room &&
        (stack = intern(builder.frames, builder.count * sizeof(frame_id), STACKS_ARENA_LIMIT)))
        walks_remember(key, &builder.trail, stack);
    return stack;
}

stack_id stack_capture(struct registers from, const struct other_thread *other)
{
    int saved_errno = errno;
    if (other)
        native_forget_readable();
    const struct interpreter *interpreter = python_interpreter();
    stack_id stack = capture_with(interpreter, from, other);
    // The walk itself may have come upon the interpreter, or found that it cannot be read.
    if (UNLIKELY(interpreter != python_interpreter()))
        stack = capture_with(python_interpreter(), from, other);
    stack = stack ?: stack_of_overflow();
    errno = saved_errno;
    return stack;
}

void stack_notice_unload(void)
{
    python_forget_if_unloaded();
    native_forget();
}
