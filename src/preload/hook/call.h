// The path of a traced call: record its begin, forward it, record its end. Any call can take this
// one, through the stubs. A few calls have short cuts, which come here when in doubt.
#pragma once

#include "preload/hook/slots.h"
#include "preload/hook/words.h"
#include "preload/session/thread.h"
#include "preload/sources/hot_path.h"

// The stubs call this, on whichever thread called them.
uint64_t hook_call(uint32_t slot_number, struct abi_frame *frame);
// Records a call that was going to be folded, and then failed. Returns its result.
COLD_CODE uint64_t hook_record_failed_getter(const struct slot *slot, const uint64_t *words,
                                             uint64_t result);

struct returned_call {
    uint64_t result, begin_ticks, end_ticks;
    uint32_t frame;
    uint32_t shape_key;
};

// Runs the observers of a call that was forwarded without them, and succeeded.
COLD_CODE void hook_observe_afterwards(const struct slot *slot, const uint64_t *words);
// Writes the end of a call whose begin is on record. Returns its result.
COLD_CODE uint64_t hook_finish_call(const struct slot *slot, const uint64_t *words,
                                    const struct returned_call *call);

// Whether this thread may take a short cut.
static ALWAYS_INLINE bool hook_thread_is_ordinary(void)
{
    return LIKELY(thread_is_attached()) && LIKELY(!this_thread.interposed_call);
}

// Completes a begin record that has its arguments.
static ALWAYS_INLINE void hook_commit_begin(struct record *record, struct record *head,
                                            struct registers origin)
{
    head->kind = RECORD_BEGIN;
    head->frame = call_frame(origin.sp);
    record_set_head(record, head);
    struct queue *queue = this_thread.queue;
    OWNER_INCREMENT(queue->begun_calls);
    atomic_store_explicit(&queue->caller.pc, origin.pc, memory_order_relaxed);
    atomic_store_explicit(&queue->caller.sp, origin.sp, memory_order_relaxed);
    atomic_store_explicit(&queue->caller.fp, origin.fp, memory_order_relaxed);
    thread_commit(record, head->size);
}

// Defines the function that programs get for `symbol`, in place of its stub. stubs.inc explains the
// version, and has the rest of the stub as timed_SYMBOL.
#define SHORT_CUT(symbol, ...)                                                                     \
    HIDDEN COLD_CODE uint64_t timed_##symbol(__VA_ARGS__);                                         \
    EXPORTED uint64_t export_##symbol(__VA_ARGS__);                                                \
    __asm__(".symver export_" #symbol ", " #symbol "@CUTRACE");                                    \
    HOT_CODE uint64_t export_##symbol(__VA_ARGS__)
