// The calling thread's end of its queue. Every function here acts on the calling thread alone,
// and keeps errno. The inline ones are the hot path: no lock, no system call, no allocation.
#pragma once

#include "base/os/cpu.h"
#include "pool/pool.h"

enum {
    PREFETCHED_LINES = 8
};

#define NO_RUN UINT64_MAX

struct thread {
    _Alignas(CACHE_LINE) struct queue *queue;
    uint64_t run_id; // Of the recording that the queue is in, or NO_RUN.
    struct block *block;
    uint8_t *cursor;
    uint8_t *limit;
    // A slot, while this thread is inside another preload's version of its function. In a thread of
    // cutrace's own it points here, and the calls that CUPTI makes on it are only forwarded.
    const void *interposed_call;
    // Both are stack addresses, so that a longjmp out of a signal handler can be detected. The
    // first is set while a record is half written: a handler that calls CUDA must not write too.
    uintptr_t busy_frame;
    uintptr_t changing_frame; // Set during a call that changes the ledger.
    bool is_between_blocks;
};

extern THREAD_LOCAL struct thread this_thread;

COLD_CODE bool thread_make_room(enum record_kind kind);
// Takes a new block early, if there is one.
COLD_CODE void thread_leave_block(void);
// With CUTRACE_CALLS=all, waits a moment for room. False if the caller should drop instead.
bool thread_wait_for_writer(void);
COLD_CODE void thread_count_drop(struct dropped_call call, uint32_t result);

// Writes a record that is not part of a call, or counts it as dropped.
bool thread_emit(enum record_kind kind, uint32_t frame, const void *payload, size_t size);
void thread_count_lost_events(uint64_t count);

// Around a call that changes the ledger. If the thread leaves it by a jump, nobody knows what it
// did, and the ledger counts a lost object.
void thread_begin_change(uintptr_t frame);
void thread_end_change(uintptr_t frame);
// For a thread that is ending, or ending its process.
void thread_give_up_change(void);

// False if the half-written record belongs to a frame that is still running, under a signal
// handler.
COLD_CODE bool thread_recover_from_jump(uintptr_t frame);

static ALWAYS_INLINE void thread_set_busy(bool is_busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    this_thread.busy_frame = is_busy ? (uintptr_t)__builtin_dwarf_cfa() : 0;
    atomic_signal_fence(memory_order_seq_cst);
}

// False before the first call, and in a child of a raw clone(), which runs no fork handler.
static inline bool thread_is_attached(void)
{
    return LIKELY(this_thread.run_id ==
                  atomic_load_explicit(&recording.run_id, memory_order_relaxed));
}

static ALWAYS_INLINE bool thread_block_has_room(size_t size)
{
    return (uintptr_t)this_thread.cursor + size <= (uintptr_t)this_thread.limit;
}

// Room for a record, or NULL if the call has to be dropped. Follow it with thread_commit().
static ALWAYS_INLINE struct record *thread_reserve(enum record_kind kind, size_t payload_size)
{
    if (UNLIKELY(this_thread.busy_frame) &&
        !thread_recover_from_jump((uintptr_t)__builtin_dwarf_cfa()))
        return NULL;
    thread_set_busy(true);
    bool fits = thread_block_has_room(sizeof(struct record) + payload_size);
    if (UNLIKELY(!fits || !thread_is_attached()) && !thread_make_room(kind)) {
        thread_set_busy(false);
        return NULL;
    }
    return (struct record *)this_thread.cursor;
}

// The same for a thread that is known to be attached, but NULL also if its block is full.
static ALWAYS_INLINE struct record *thread_reserve_in_block(size_t record_size)
{
    if (UNLIKELY(this_thread.busy_frame))
        return NULL;
    thread_set_busy(true);
    if (UNLIKELY(!thread_block_has_room(record_size))) {
        thread_set_busy(false);
        return NULL;
    }
    if (!this_thread.cursor)
        __builtin_unreachable();
    return (struct record *)this_thread.cursor;
}

static ALWAYS_INLINE void thread_commit(struct record *record, size_t record_size)
{
    struct block *block = this_thread.block;
    uint8_t *end = (uint8_t *)record + record_size;
    this_thread.cursor = end;
    // The writer's core read these lines last, and fetching them back takes longer than a call.
    prefetch_for_writing(end + PREFETCHED_LINES * (size_t)CACHE_LINE);
    prefetch_for_writing(end + (PREFETCHED_LINES + 1) * (size_t)CACHE_LINE);
    atomic_store_explicit(&block->used, (uint32_t)(end - block->records), memory_order_release);
    thread_set_busy(false);
}
