// The parts of a timed call's short cut. It writes the same records as call.c, in a straight line
// of code that seldom calls anything but the driver, and leaves all else to call.c. While recording
// is off, it reads no clock and keeps no arguments.
#pragma once

#include "base/os/clock.h"
#include "preload/hook/call.h"
#include "preload/session/session.h"

typedef uint64_t word;

enum {
    MOST_BEGIN_BYTES = sizeof(struct record) + 11 * sizeof(word)
};

static ALWAYS_INLINE bool may_cut_short(const struct slot *slot)
{
    return hook_thread_is_ordinary() && LIKELY(clock_uses_cycles) &&
           LIKELY(!slot->has_source_payload);
}

// NULL if the call has to go through call.c.
static ALWAYS_INLINE struct record *reserve_begin(size_t arity)
{
    return thread_reserve_in_block(sizeof(struct record) + arity * sizeof(word));
}

static ALWAYS_INLINE uint64_t write_begin(struct record *record, enum api_id id, const word *words,
                                          size_t arity, struct registers origin)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < arity; i++)
        ((volatile word *)record->payload)[i] = words[i];
    struct record head = {.size = (uint16_t)(sizeof *record + arity * sizeof *words),
                          .function = id,
                          .ticks = cycles_now()};
    hook_commit_begin(record, &head, origin);
    return head.ticks;
}

// Zero while recording is on.
static ALWAYS_INLINE uint64_t coarse_ticks(void)
{
    return atomic_load_explicit(&recording.coarse_ticks, memory_order_relaxed);
}

static ALWAYS_INLINE void write_brief_begin(struct record *record, enum api_id id, uint64_t ticks,
                                            struct registers origin)
{
    hook_commit_begin(
        record,
        &(struct record){
            .size = sizeof *record, .flags = RECORD_BRIEF, .function = id, .ticks = ticks},
        origin);
}

static ALWAYS_INLINE bool was_quick(const struct slot *slot, const struct returned_call *call)
{
    return LIKELY(call->end_ticks - call->begin_ticks <
                  atomic_load_explicit(slot->stack_threshold, memory_order_relaxed));
}

// NULL if hook_finish_call() has to write it.
static ALWAYS_INLINE struct record *reserve_end(size_t most_payload)
{
    return thread_is_attached() ? thread_reserve_in_block(sizeof(struct record) + most_payload)
                                : NULL;
}

// For a call that succeeded.
static ALWAYS_INLINE void commit_end(struct record *record, const struct returned_call *call,
                                     name_id kernel, size_t payload_size, size_t most_payload)
{
    record_set_head(record, &(struct record){.size = (uint16_t)(sizeof *record + payload_size),
                                             .kind = RECORD_END,
                                             .frame = call->frame,
                                             .name = kernel,
                                             .ticks = call->end_ticks});
    thread_commit(record, sizeof *record + payload_size);
    // Otherwise the next call would take the long way, whose code is cold.
    if (UNLIKELY(!thread_block_has_room(MOST_BEGIN_BYTES + sizeof *record + most_payload)))
        thread_leave_block();
    session_attend_if_asked();
}
