#include "record/sweep.h"

#include "base/files.h"
#include "record/thread.h"
#include "record/thread_names.h"

#include <stdio.h>

struct cursor {
    struct call_track track;
    bool is_started;
    bool was_active;
    block_id block;
    uint32_t offset;
    uint64_t folds_seen[API_GETTER_COUNT];
};

void sweep_init(struct sweep *sweep, struct pool *pool, const struct settings *settings)
{
    sweep->pool = pool;
    sweep->settings = settings;
    encoder_start(&sweep->encoder, (enum compression)settings->compression);
}

void sweep_describe_process(struct sweep *sweep)
{
    if (!sweep->has_described_process)
        encode_process(&sweep->encoder, sweep->settings);
    sweep->has_described_process = true;
}

static struct cursor *cursor_at(const struct sweep *sweep, size_t index)
{
    return &BUFFER_ITEMS(&sweep->cursors, struct cursor)[index];
}

static size_t cursor_count(const struct sweep *sweep)
{
    return BUFFER_COUNT(&sweep->cursors, struct cursor);
}

static void take_folds(struct sweep *sweep, struct queue *queue, struct cursor *cursor,
                       bool unfold_all)
{
    for (size_t i = 0; i < API_GETTER_COUNT; i++) {
        struct getter_tally *tally = &queue->getters[i];
        uint64_t count = atomic_load(&tally->folded) - cursor->folds_seen[i];
        cursor->folds_seen[i] += count;
        if (count)
            encode_folded(&sweep->encoder, api_getter_functions[i], queue->tid, count);
        if (count >= GETTER_QUIET_CALLS && !unfold_all)
            continue;
        // Checked first, so that an idle getter's cache line stays with its thread.
        if (atomic_load(&tally->recently_timed)) {
            atomic_store(&tally->recently_timed, 0);
            atomic_store(&tally->is_folding, false);
        }
    }
}

static void take_drops(struct sweep *sweep)
{
    uint64_t events = atomic_exchange(&sweep->pool->dropped_events, 0);
    if (events)
        encode_note(&sweep->encoder,
                    &(struct note){NOTE_DROPPED_EVENTS, {{KEY_COUNT, .number = events}}});
    uint64_t dropped = atomic_load(&sweep->pool->dropped_calls);
    if (dropped == sweep->drops_seen)
        return;
    sweep->drops_seen = dropped;
    for (size_t i = 0; i < COUNT_OF(sweep->pool->drops); i++) {
        struct drop_tally *tally = &sweep->pool->drops[i];
        if (!atomic_load(&tally->key))
            continue;
        uint64_t errors = atomic_exchange(&tally->errors, 0);
        uint64_t count = errors + atomic_exchange(&tally->successes, 0);
        if (count)
            encode_dropped(&sweep->encoder, drop_tally_call(tally), count, errors);
    }
}

static uint64_t calls_of(const struct queue *queue)
{
    uint64_t calls = atomic_load(&queue->begun_calls);
    for (size_t i = 0; i < API_GETTER_COUNT; i++)
        calls += atomic_load(&queue->getters[i].folded);
    return calls;
}

// Threads often get their names after their first call.
static struct thread_name current_name(const struct sweep *sweep, const struct queue *queue,
                                       struct thread_name known)
{
    if (atomic_load(&queue->state) == QUEUE_ENDED)
        return queue->last_name;
    char path[64];
    struct thread_name name = {{0}};
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", queue->tid);
    if (!sweep->encoder.stacks.may_open_files || !file_read_text(path, name.text, sizeof name.text))
        return thread_names_get(queue->tid, known);
    name.text[strcspn(name.text, "\n")] = '\0';
    return thread_names_get(queue->tid, name);
}

static void retire(struct sweep *sweep, struct queue *queue, struct cursor *cursor)
{
    take_folds(sweep, queue, cursor, true);
    call_track_rename(&sweep->encoder, &cursor->track, queue->last_name);
    call_track_end(&sweep->encoder, &cursor->track);
    if (cursor->block)
        pool_return_block(sweep->pool, cursor->block);
    sweep->calls_of_ended_threads += calls_of(queue);
    *cursor = (struct cursor){.track = cursor->track};
    pool_return_queue(queue);
}

// False if it stopped at a record after `horizon`.
static bool drain_block(struct sweep *sweep, struct cursor *cursor, const struct block *block,
                        uint64_t horizon)
{
    uint32_t used = atomic_load_explicit(&block->used, memory_order_acquire);
    while (cursor->offset < used) {
        const struct record *record = (const struct record *)(block->records + cursor->offset);
        if (record->ticks > horizon)
            return false;
        encode_record(&sweep->encoder, &cursor->track, record);
        cursor->offset += record->size;
        cursor->was_active = true;
    }
    return true;
}

// False if storing failed.
static bool drain_queue(struct sweep *sweep, struct queue *queue, struct cursor *cursor,
                        uint64_t horizon, bool (*store)(void))
{
    if (!cursor->block)
        cursor->block = atomic_load(&queue->first_block);
    while (cursor->block) {
        const struct block *block = pool_block(sweep->pool, cursor->block);
        block_id next = atomic_load(&block->next);
        bool is_drained = drain_block(sweep, cursor, block, horizon);
        if (encoder_has_output(&sweep->encoder) && !store())
            return false;
        if (!is_drained || !next)
            break;
        pool_return_block(sweep->pool, cursor->block);
        cursor->block = next;
        cursor->offset = 0;
    }
    return true;
}

bool sweep_queues(struct sweep *sweep, bool (*store)(void))
{
    uint64_t calls_before = sweep->encoder.calls;
    // A busy thread must not keep the writer from the others, or from flushing.
    uint64_t horizon = encoder_read_clock(&sweep->encoder);
    for (const struct note *note; (note = notes_get(sweep->notes_written)); sweep->notes_written++)
        encode_note(&sweep->encoder, note);

    bool had_changes = encode_memory_log(&sweep->encoder, &sweep->pool->memory);

    while (cursor_count(sweep) < atomic_load(&sweep->pool->touched_queues))
        if (!buffer_push(&sweep->cursors, sizeof(struct cursor)))
            break;
    for (size_t i = 0; i < cursor_count(sweep); i++) {
        struct queue *queue = &sweep->pool->queues[i];
        struct cursor *cursor = cursor_at(sweep, i);
        uint32_t state = atomic_load(&queue->state);
        if (state != QUEUE_LIVE && state != QUEUE_ENDED)
            continue;
        if (!cursor->is_started)
            call_track_start(&sweep->encoder, &cursor->track, (uint32_t)i, queue,
                             current_name(sweep, queue, queue->first_name));
        cursor->is_started = true;
        // The clock's scale must already cover the last record of a thread that has ended.
        if (state == QUEUE_ENDED)
            encoder_read_clock(&sweep->encoder);
        if (!drain_queue(sweep, queue, cursor, state == QUEUE_ENDED ? UINT64_MAX : horizon, store))
            break;
        if (state == QUEUE_ENDED)
            retire(sweep, queue, cursor);
    }
    return had_changes || sweep->encoder.calls != calls_before;
}

void sweep_flush(struct sweep *sweep, bool mark_complete)
{
    for (size_t i = 0; i < cursor_count(sweep); i++) {
        struct queue *queue = &sweep->pool->queues[i];
        struct cursor *cursor = cursor_at(sweep, i);
        if (!cursor->is_started)
            continue;
        // After an exit nothing would collect new folds, so those calls are recorded in full.
        take_folds(sweep, queue, cursor, mark_complete);
        if (cursor->was_active)
            call_track_rename(&sweep->encoder, &cursor->track,
                              current_name(sweep, queue, cursor->track.name));
        cursor->was_active = false;
    }
    take_drops(sweep);
    // The ring may have filled up during the sweep.
    encode_memory_log(&sweep->encoder, &sweep->pool->memory);
    encoder_read_clock(&sweep->encoder);
    encode_heap_profile(&sweep->encoder, &sweep->pool->memory, mark_complete);
    symbols_rest(&sweep->encoder.stacks.symbols);
    encoder_flush(&sweep->encoder, mark_complete);
}

uint64_t sweep_count_calls(const struct sweep *sweep)
{
    uint64_t calls = sweep->calls_of_ended_threads + atomic_load(&sweep->pool->dropped_calls);
    for (size_t i = 0; i < atomic_load(&sweep->pool->touched_queues); i++)
        calls += calls_of(&sweep->pool->queues[i]);
    return calls;
}
