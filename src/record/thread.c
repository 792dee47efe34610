#include "record/thread.h"

#include "base/clock.h"
#include "record/session.h"
#include "record/writer.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// The writer naps between sweeps, and is woken early this often as the backlog fills.
enum {
    WAKES_PER_BACKLOG = 12
};

THREAD_LOCAL struct thread this_thread = {.run_id = NO_RUN};

static block_id take_block(struct pool *pool, enum record_kind kind)
{
    for (;;) {
        block_id id = pool_take_block(pool, kind == RECORD_END);
        if (id || session_settings()->calls != CALLS_ALL || !writer_is_draining())
            return id;
        writer_wake();
        // Not nanosleep(), where the thread could be cancelled.
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NS_PER_MS / 4}, NULL);
    }
}

static bool move_to_new_block(struct pool *pool, enum record_kind kind)
{
    block_id id = take_block(pool, kind);
    if (!id)
        return false;
    struct thread *thread = &this_thread;
    atomic_store_explicit(thread->block ? &thread->block->next : &thread->queue->first_block, id,
                          memory_order_release);
    thread->block = pool_block(pool, id);
    thread->cursor = thread->block->records;
    thread->limit = thread->cursor + sizeof thread->block->records;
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

void thread_count_drop(struct dropped_call call, uint32_t result)
{
    struct pool *pool = session_pool();
    if (pool)
        pool_count_drop(pool, call, api_is_error(result));
}

void thread_count_lost_event(void)
{
    struct pool *pool = session_pool();
    if (pool)
        atomic_fetch_add(&pool->dropped_events, 1);
}

bool thread_emit(enum record_kind kind, uint32_t frame, const void *payload, size_t size)
{
    size_t record_size = sizeof(struct record) + round_up(size, 8);
    struct record *record = thread_reserve(kind, record_size - sizeof *record);
    if (!record) {
        thread_count_lost_event();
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
