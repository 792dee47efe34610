#include "preload/session/thread.h"

#include "base/os/clock.h"
#include "preload/session/own_thread.h"
#include "preload/session/session.h"
#include "preload/writer/writer.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

// The writer naps between sweeps, and is woken early this often as the backlog fills.
enum {
    WAKES_PER_BACKLOG = 12
};

// The kernel puts more than this between a signal handler's frame and the one that it interrupted.
enum {
    LEAST_SIGNAL_FRAME = 512
};

THREAD_LOCAL struct thread this_thread = {.run_id = NO_RUN};

bool thread_wait_for_writer(void)
{
    if (session_settings()->calls != CALLS_ALL || !writer_is_draining())
        return false;
    writer_wake();
    nap_briefly();
    return true;
}

static bool move_to_new_block(struct pool *pool, enum record_kind kind)
{
    block_id id;
    while (!(id = pool_take_block(pool, false)) && kind != RECORD_END)
        if (!thread_wait_for_writer())
            return false;
    // A block beyond the backlog is for this end alone. If new calls could fill it, one of their
    // ends might take the next, and so on until the pool was empty.
    bool is_beyond = !id;
    if (is_beyond && !(id = pool_take_block(pool, true)))
        return false;
    struct thread *thread = &this_thread;
    thread->is_between_blocks = true;
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(thread->block ? &thread->block->next : &thread->queue->first_block, id,
                          memory_order_release);
    thread->block = pool_block(pool, id);
    thread->cursor = thread->block->records;
    thread->limit = thread->cursor + (is_beyond ? 0 : sizeof thread->block->records);
    atomic_signal_fence(memory_order_seq_cst);
    thread->is_between_blocks = false;
    for (size_t line = 1; line <= PREFETCHED_LINES; line++)
        prefetch_for_writing(thread->cursor + line * CACHE_LINE);
    if (atomic_load(&pool->blocks_in_use) % (pool->backlog_blocks / WAKES_PER_BACKLOG) == 0)
        writer_wake();
    return true;
}

bool thread_make_room(enum record_kind kind)
{
    int saved_errno = errno;
    bool is_attached = thread_is_attached() || (kind != RECORD_END && session_attach_thread());
    bool has_room = is_attached && move_to_new_block(session_pool(), kind);
    errno = saved_errno;
    return has_room;
}

void thread_leave_block(void)
{
    thread_set_busy(true);
    thread_make_room(RECORD_BEGIN);
    thread_set_busy(false);
}

// Stacks grow down, so a frame that is still in use is above this one, unless this is on another.
static bool was_left(uintptr_t earlier_frame, uintptr_t frame)
{
    stack_t alternate;
    return frame + LEAST_SIGNAL_FRAME > earlier_frame &&
           syscall(SYS_sigaltstack, NULL, &alternate) == 0 && !(alternate.ss_flags & SS_ONSTACK);
}

bool thread_recover_from_jump(uintptr_t frame)
{
    struct thread *thread = &this_thread;
    if (!was_left(thread->busy_frame, frame))
        return false;
    // The writer may or may not have got the new block, so that queue cannot go on.
    if (thread->is_between_blocks)
        session_detach_thread();
    else if (thread->block && thread_is_attached())
        thread->cursor = thread->block->records + atomic_load(&thread->block->used);
    return true;
}

void thread_give_up_change(void)
{
    struct pool *pool = session_pool();
    if (pool && this_thread.changing_frame)
        atomic_fetch_add(&pool->memory.lost_objects, 1);
    this_thread.changing_frame = 0;
}

void thread_begin_change(uintptr_t frame)
{
    if (UNLIKELY(this_thread.changing_frame) && was_left(this_thread.changing_frame, frame))
        thread_give_up_change();
    this_thread.changing_frame = this_thread.changing_frame ?: frame;
}

void thread_end_change(uintptr_t frame)
{
    if (this_thread.changing_frame == frame)
        this_thread.changing_frame = 0;
}

void thread_count_drop(struct dropped_call call, uint32_t result)
{
    struct pool *pool = session_pool();
    if (pool)
        pool_count_drop(pool, call, api_is_error(result));
}

void thread_count_lost_events(uint64_t count)
{
    struct pool *pool = session_pool();
    if (pool)
        atomic_fetch_add(&pool->dropped_events, count);
}

bool thread_emit(enum record_kind kind, uint32_t frame, const void *payload, size_t size)
{
    size_t record_size = sizeof(struct record) + round_up(size, 8);
    struct record *record = thread_reserve(kind, record_size - sizeof *record);
    if (!record) {
        thread_count_lost_events(1);
        return false;
    }
    *record = (struct record){.size = (uint16_t)record_size,
                              .kind = (uint8_t)kind,
                              .frame = frame,
                              .ticks = clock_ticks()};
    if (size)
        memcpy(record->payload, payload, size);
    thread_commit(record, record_size);
    return true;
}
