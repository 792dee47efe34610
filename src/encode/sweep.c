#include "encode/sweep.h"

#include "encode/checkpoint.h"

#include <errno.h>

// Each is compressed alone, so it should hold several steps of a job.
#define CHUNK_BYTES (448 * KIB)
#define UNRECORDED_PERIOD_NS (30 * NS_PER_SECOND)
enum {
    SEGMENTS_PER_CAP = 8,
    LOG_BATCH = 512,
    MOST_SLICES = 256
};

void sweep_init(struct sweep *sweep, struct pool *pool)
{
    sweep->encoder.pool = pool;
    sweep->encoder.stacks.known = &pool->functions;
    output_file_init(&sweep->file, pool->header.path, &pool->header.settings, pool->header.run_id);
    sweep->file.first_file = pool->header.first_file;
}

static uint64_t calls_of(const struct queue *queue)
{
    uint64_t calls = atomic_load(&queue->begun_calls);
    for (size_t i = 0; i < API_GETTER_COUNT; i++)
        calls += atomic_load(&queue->getters[i].folded);
    return calls;
}

static struct queue *queue_of(const struct sweep *sweep, const struct call_track *track)
{
    return &sweep->encoder.pool
                ->queues[track - BUFFER_ITEMS(&sweep->encoder.tracks, struct call_track)];
}

static void give_back(struct sweep *sweep)
{
    struct pool *pool = sweep->encoder.pool;
    BUFFER_FOR_EACH(struct call_track, track, &sweep->encoder.tracks) {
        while (track->serial && track->first_held &&
               (track->first_held != track->block || track->has_ended)) {
            block_id id = track->first_held;
            track->first_held = atomic_load(&pool_block(pool, id)->next);
            pool_return_block(pool, id);
        }
        if (track->serial && track->has_ended) {
            sweep->calls_of_ended_threads += calls_of(queue_of(sweep, track));
            pool_return_queue(queue_of(sweep, track));
            map_remove(&sweep->encoder.track_positions, track->serial);
            track->serial = 0;
        }
    }
    sweep->held_blocks = 0;
    atomic_store(&pool->memory.taken, sweep->encoder.progress.log_position);
}

static bool store(struct sweep *sweep)
{
    struct packet_writer *packets = &sweep->encoder.events.packets;
    packet_writer_flush(packets);
    sweep->error =
        packet_writer_failed(packets) ? ENOMEM : output_file_write(&sweep->file, &packets->output);
    return !sweep->error;
}

// A segment that was mostly its opening would only push the others out.
static bool is_segment_full(const struct sweep *sweep)
{
    uint64_t cap = sweep->file.cap;
    return cap && sweep->file.size >= sweep->carried_bytes +
                                          max_u64(cap / SEGMENTS_PER_CAP, sweep->carried_bytes / 2);
}

// Output that is waiting uses labels that went with the file, so the next segment's totals stand in
// for it. False unless the file is lost.
static bool give_up_lost_file(struct sweep *sweep)
{
    if (!sweep->file.loss || !sweep->after_losing_file)
        return false;
    sweep->after_losing_file();
    if (!sweep->is_between_segments)
        segment_end(&sweep->encoder, ENDING_ROTATED);
    sweep->encoder.events.packets.output.size = 0;
    sweep->is_between_segments = true;
    return true;
}

static bool commit(struct sweep *sweep, bool may_rotate)
{
    // A disk on which every new file seems lost must not keep this loop going.
    for (unsigned losses = 0; store(sweep) || (losses++ == 0 && give_up_lost_file(sweep));) {
        if (sweep->is_between_segments) {
            sweep->is_between_segments = false;
            segment_start(&sweep->encoder);
            output_file_rotate(&sweep->file, sweep->encoder.progress.segment);
            packet_writer_flush(&sweep->encoder.events.packets);
            sweep->carried_bytes = sweep->encoder.events.packets.output.size;
            continue;
        }
        if (sweep->saves_checkpoints)
            checkpoint_save(sweep);
        sweep->file.needed_segment = sweep->file.segment;
        give_back(sweep);
        if (!may_rotate || !is_segment_full(sweep))
            break;
        segment_end(&sweep->encoder, ENDING_ROTATED);
        sweep->is_between_segments = true;
    }
    if (sweep->after_commit)
        sweep->after_commit();
    return !sweep->error;
}

bool sweep_commit(struct sweep *sweep)
{
    return commit(sweep, true);
}

bool sweep_commit_in_place(struct sweep *sweep)
{
    return commit(sweep, false);
}

bool sweep_complete(struct sweep *sweep)
{
    if (!commit(sweep, true))
        return false;
    for (uint32_t marked = 0; marked != sweep->encoder.progress.segment;) {
        marked = sweep->encoder.progress.segment;
        packet_writer_complete(&sweep->encoder.events.packets);
        if (!commit(sweep, false))
            return false;
    }
    return true;
}

// While recording is off there is no output, and the pool must still be given back.
static bool commit_if_due(struct sweep *sweep)
{
    const struct encoder *encoder = &sweep->encoder;
    const struct packet_writer *packets = &encoder->events.packets;
    uint64_t chunk_bytes = min_u64(CHUNK_BYTES, sweep->file.cap / SEGMENTS_PER_CAP ?: CHUNK_BYTES);
    uint64_t log_held = encoder->progress.log_position - atomic_load(&encoder->pool->memory.taken);
    bool is_due = packets->packets.size >= chunk_bytes || packets->output.size ||
                  packet_writer_failed(packets) || log_held >= LOG_CAPACITY / 4 ||
                  sweep->held_blocks >= encoder->pool->backlog_blocks / 8;
    return !is_due || sweep_commit(sweep);
}

static void take_folds(struct sweep *sweep, struct call_track *track, bool unfold_all)
{
    for (size_t i = 0; i < API_GETTER_COUNT; i++) {
        struct getter_tally *tally = &queue_of(sweep, track)->getters[i];
        uint64_t count = atomic_load(&tally->folded) - track->folds_seen[i];
        track->folds_seen[i] += count;
        if (count)
            encode_folded(&sweep->encoder, api_getter_functions[i], track->tid, count);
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
    struct pool *pool = sweep->encoder.pool;
    uint64_t events = atomic_load(&pool->dropped_events);
    encode_count(&sweep->encoder, NOTE_DROPPED_EVENTS,
                 events - sweep->encoder.progress.dropped_events);
    sweep->encoder.progress.dropped_events = events;
    uint64_t total = atomic_load(&pool->dropped_calls);
    if (total == sweep->drops.total)
        return;
    sweep->drops.total = total;
    for (size_t i = 0; i < DROP_SLOTS; i++) {
        const struct drop_tally *tally = &pool->drops[i];
        uint64_t errors = atomic_load(&tally->errors) - sweep->drops.each[i].errors;
        uint64_t successes = atomic_load(&tally->successes) - sweep->drops.each[i].successes;
        if (!errors && !successes)
            continue;
        sweep->drops.each[i].errors += errors;
        sweep->drops.each[i].successes += successes;
        encode_dropped(&sweep->encoder, drop_tally_call(tally), errors + successes, errors);
    }
}

// Threads often get their names after their first call.
static struct thread_name current_name(const struct sweep *sweep, const struct queue *queue,
                                       struct thread_name known)
{
    if (atomic_load(&queue->state) == QUEUE_ENDED)
        return queue->last_name;
    return sweep->name_thread ? sweep->name_thread(queue, known) : known;
}

// False if it stopped at a record after `horizon`.
static bool drain_block(struct sweep *sweep, struct call_track *track, const struct block *block,
                        uint64_t horizon)
{
    uint32_t used = atomic_load_explicit(&block->used, memory_order_acquire);
    while (track->offset < min_u64(used, sizeof block->records)) {
        const struct record *record = (const struct record *)(block->records + track->offset);
        if (record->ticks > horizon || record->size < sizeof *record)
            return false;
        encode_record(&sweep->encoder, track, record);
        track->offset += record->size;
        track->was_active = true;
    }
    return true;
}

// False if a commit failed.
static bool drain_queue(struct sweep *sweep, struct call_track *track, uint64_t horizon)
{
    if (!track->block)
        track->first_held = track->block = atomic_load(&queue_of(sweep, track)->first_block);
    while (track->block) {
        const struct block *block = pool_block(sweep->encoder.pool, track->block);
        block_id next = atomic_load(&block->next);
        bool is_drained = drain_block(sweep, track, block, horizon) && next;
        if (is_drained) {
            track->block = next;
            track->offset = 0;
            sweep->held_blocks++;
        }
        if (!commit_if_due(sweep))
            return false;
        if (!is_drained)
            break;
    }
    return true;
}

static bool drain_changes(struct sweep *sweep, uint64_t end)
{
    const uint64_t *position = &sweep->encoder.progress.log_position;
    while (*position < end) {
        encode_memory_changes(&sweep->encoder, min_u64(end, *position + LOG_BATCH));
        if (!commit_if_due(sweep))
            return false;
    }
    return true;
}

static bool drain_changes_until(struct sweep *sweep, uint64_t ticks)
{
    const struct memory_log *log = &sweep->encoder.pool->memory;
    uint64_t end = sweep->encoder.progress.log_position, added = atomic_load(&log->added);
    uint64_t ns = clock_scale_ns(&sweep->encoder.clock, ticks);
    while (end < added && log->ring[end % LOG_CAPACITY].time_ns <= ns)
        end++;
    bool has_news = end > sweep->encoder.progress.log_position;
    if (!drain_changes(sweep, end))
        return false;
    if (has_news)
        counters_flush(&sweep->encoder);
    return true;
}

static bool drain_memory_log(struct sweep *sweep)
{
    struct memory_log *log = &sweep->encoder.pool->memory;
    // Read first: while it is set the ring cannot grow, and so ends up empty.
    bool was_folding = atomic_load(&log->is_folding);
    uint64_t first = sweep->encoder.progress.log_position, end = atomic_load(&log->added);
    if (!drain_changes(sweep, end))
        return false;
    if (was_folding && !sweep_commit(sweep))
        return false;
    if (was_folding)
        atomic_store(&log->is_folding, false);
    encode_memory_folds(&sweep->encoder, was_folding);
    if (end > first || was_folding)
        counters_flush(&sweep->encoder);
    return true;
}

static bool sweep_track(struct sweep *sweep, struct call_track *track, uint64_t horizon,
                        bool may_end)
{
    struct encoder *encoder = &sweep->encoder;
    const struct queue *queue = queue_of(sweep, track);
    uint32_t state = atomic_load(&queue->state);
    if ((state != QUEUE_LIVE && state != QUEUE_ENDED) || (track->serial && track->has_ended))
        return true;
    if (!track->serial)
        call_track_start(encoder, track, queue, current_name(sweep, queue, queue->first_name));
    if (state == QUEUE_LIVE || !may_end)
        return drain_queue(sweep, track, horizon);
    // The clock's scale must already cover the last record of a thread that has ended.
    encoder_read_clock(encoder);
    schedule_catch_up(&encoder->pool->header.schedule, &encoder->clock);
    if (!drain_queue(sweep, track, UINT64_MAX))
        return false;
    take_folds(sweep, track, true);
    call_track_rename(encoder, track, queue->last_name);
    call_track_end(encoder, track);
    sweep->held_blocks += 1 + encoder->pool->backlog_blocks / 512;
    return true;
}

// Under a cap, the ledger and the threads take turns in slices of time. Otherwise one's backlog
// could push another's newest records off the disk.
static void sweep_in_turns(struct sweep *sweep, uint64_t horizon)
{
    const struct clock_scale *clock = &sweep->encoder.clock;
    uint64_t now = clock->latest.ticks;
    uint64_t at = min_u64(max_u64(sweep->horizon, clock_scale_oldest(clock).ticks), now);
    uint64_t slice = max_u64(2 * clock_ticks_per_ms, (now - at) / MOST_SLICES);
    do {
        at = sweep->file.cap && at + slice < now ? at + slice : horizon;
        if (!(at == horizon ? drain_memory_log(sweep) : drain_changes_until(sweep, at)))
            return;
        BUFFER_FOR_EACH(struct call_track, track, &sweep->encoder.tracks)
            if (!sweep_track(sweep, track, at, at == horizon))
                return;
        sweep->horizon = at;
    } while (at < horizon);
}

bool sweep_queues(struct sweep *sweep)
{
    struct encoder *encoder = &sweep->encoder;
    struct progress before = encoder->progress;
    // A busy thread must not keep the writer from the others, or from flushing.
    uint64_t horizon = encoder_read_clock(encoder);
    schedule_catch_up(&encoder->pool->header.schedule, &encoder->clock);
    uint64_t now_ns = encoder->clock.latest.ns;
    if (schedule_is_on(&encoder->pool->header.schedule) || encoder->meter.calls)
        encoder->done.time_ns +=
            now_ns - min_u64(now_ns, sweep->swept_ns ?: encoder->pool->header.start.ns);
    sweep->swept_ns = now_ns;
    encode_recording_edges(encoder);
    for (struct note note; notes_get(encoder->progress.notes_written, &note);
         encoder->progress.notes_written++)
        encode_note(encoder, &note);
    while (BUFFER_COUNT(&encoder->tracks, struct call_track) <
           atomic_load(&encoder->pool->touched_queues))
        if (!buffer_push(&encoder->tracks, sizeof(struct call_track)))
            break;
    sweep_in_turns(sweep, horizon);
    return encoder->progress.calls != before.calls ||
           encoder->progress.log_position != before.log_position;
}

void sweep_tallies(struct sweep *sweep, bool is_last)
{
    struct encoder *encoder = &sweep->encoder;
    // The ring may have filled up during the sweep.
    if (!drain_memory_log(sweep))
        return;
    encoder_read_clock(encoder);
    BUFFER_FOR_EACH(struct call_track, track, &encoder->tracks) {
        if (!track->serial || track->has_ended)
            continue;
        // After an exit nothing would collect new folds, so those calls are recorded in full.
        take_folds(sweep, track, is_last);
        // Nothing else may say how long it had lasted when the process ended.
        if (is_last && track->depth && track->open[track->depth - 1].report_age_ns)
            encode_blocked_call(encoder, track);
        if (track->was_active)
            call_track_rename(encoder, track,
                              current_name(sweep, queue_of(sweep, track), track->name));
        track->was_active = false;
    }
    take_drops(sweep);
    encode_cost(encoder);
    bool is_due = is_last || encoder->clock.latest.ns >= sweep->unrecorded_due_ns;
    encode_collective_totals(encoder, is_due);
    if (is_due) {
        encode_unrecorded(encoder);
        sweep->unrecorded_due_ns = encoder->clock.latest.ns + UNRECORDED_PERIOD_NS;
    }
    encode_heap_profile(encoder, is_last);
    symbols_rest(&encoder->stacks.symbols);
}

uint64_t sweep_count_calls(const struct sweep *sweep)
{
    const struct pool *pool = sweep->encoder.pool;
    uint64_t calls = sweep->calls_of_ended_threads + atomic_load(&pool->dropped_calls);
    for (size_t i = 0; i < atomic_load(&pool->touched_queues); i++)
        calls += calls_of(&pool->queues[i]);
    return calls;
}
