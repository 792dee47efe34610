#include "reader/ring/ring_copy.h"

#include "base/memory.h"
#include "encode/checkpoint.h"
#include "support/diagnostic.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    SWEEPS_TO_CATCH_UP = 3
};
#define CATCH_UP_NS (3 * NS_PER_SECOND)
#define TRUSTED_SPAN_NS (100 * NS_PER_MS)

struct copy {
    int fd;
    struct pool *pool;
    uint64_t last_ticks;
    bool has_failed;
    bool has_left_out_damage;
};

static void fetch(struct copy *copy, void *part, size_t size)
{
    off_t offset = (char *)part - (char *)copy->pool;
    copy->has_failed |= pread(copy->fd, part, size, offset) != (ssize_t)size;
}

// Leaves out the first record that cannot be one, and all that follow it in its block.
static void check_records(struct copy *copy, struct block *block)
{
    uint32_t at = 0;
    while (block->used - at >= sizeof(struct record)) {
        const struct record *record = (const struct record *)(block->records + at);
        if (record->size < sizeof *record || record->size % 8 || record->size > block->used - at ||
            record->kind < RECORD_BEGIN || record->kind > RECORD_COLLECTIVE)
            break;
        copy->last_ticks = max_u64(copy->last_ticks, record->ticks);
        at += record->size;
    }
    copy->has_left_out_damage |= at != block->used;
    block->used = at;
}

// A block's `next` and `used` are read before its records, as the writer thread would. The chain
// is cut where it leaves the pool, or comes back on itself.
static void fetch_chain(struct copy *copy, block_id id)
{
    bool is_seen[BLOCK_COUNT + 1] = {false};
    while (id) {
        is_seen[id] = true;
        struct block *block = pool_block(copy->pool, id);
        fetch(copy, block, offsetof(struct block, records));
        block->used = (uint32_t)min_u64(block->used, sizeof block->records);
        fetch(copy, block->records, block->used);
        check_records(copy, block);
        if (block->next > BLOCK_COUNT || is_seen[block->next]) {
            block->next = 0;
            copy->has_left_out_damage = true;
        }
        id = block->next;
    }
}

static void fetch_queues(struct copy *copy, struct checkpoint *checkpoint, bool has_records)
{
    struct pool *pool = copy->pool;
    pool->touched_queues = (uint32_t)min_u64(pool->touched_queues, QUEUE_COUNT);
    fetch(copy, pool->queues, pool->touched_queues * sizeof *pool->queues);
    for (size_t i = 0; i < pool->touched_queues; i++) {
        struct call_track *track = &checkpoint->tracks[i];
        if (i < checkpoint->track_count)
            fetch(copy, track, sizeof *track);
        bool is_known = i < checkpoint->track_count && track->serial == pool->queues[i].serial;
        if (!has_records) {
            track->block = 0;
            pool->queues[i].first_block = 0;
        }
        block_id first = is_known && track->block ? track->block : pool->queues[i].first_block;
        uint32_t state = pool->queues[i].state;
        if (state > QUEUE_ENDED || first > BLOCK_COUNT) {
            pool->queues[i].first_block = track->block = 0;
            copy->has_left_out_damage = true;
        } else if (state >= QUEUE_LIVE && !(is_known && track->has_ended)) {
            fetch_chain(copy, first);
        }
    }
}

// False if a commit came in between, which may have given blocks to other threads.
static bool fetch_pool(struct copy *copy, bool has_records)
{
    struct pool *pool = copy->pool;
    copy->has_left_out_damage = false;
    fetch(copy, pool, offsetof(struct pool, queues));
    uint64_t generation = pool->header.generation;
    struct checkpoint *checkpoint = checkpoint_at(pool, generation);
    if (generation) {
        fetch(copy, checkpoint, offsetof(struct checkpoint, tallies));
        fetch(copy, checkpoint->tallies,
              min_u64(checkpoint->tally_count, MAX_TALLIES) * sizeof *checkpoint->tallies);
        fetch(copy, checkpoint->pushes, min_u64(checkpoint->pushes_size, PUSHES_ROOM));
    }
    fetch_queues(copy, checkpoint, has_records);
    struct memory_log *log = &pool->memory;
    fetch(copy, log, offsetof(struct memory_log, ring));
    bool is_possible = log->added - checkpoint->progress.log_position <= LOG_CAPACITY;
    copy->has_left_out_damage |= !is_possible;
    if (!has_records || !is_possible)
        log->added = checkpoint->progress.log_position;
    if (log->added != checkpoint->progress.log_position)
        fetch(copy, log->ring, min_u64(log->added, LOG_CAPACITY) * sizeof *log->ring);
    fetch(copy, &pool->header.generation, sizeof generation);
    return pool->header.generation == generation;
}

// A busy writer may commit too often for its backlog ever to be copied. Then a checkpoint alone
// will do, once a whole sweep has begun and ended since this call. The sweeps' own times show that.
static bool fetch_steadily(struct copy *copy)
{
    uint64_t began_ns = clock_now_ns(), sweep_ns = 0;
    for (unsigned sweeps = 0; !copy->has_failed && clock_now_ns() - began_ns < 2 * CATCH_UP_NS;) {
        if (fetch_pool(copy, true))
            return true;
        if (!fetch_pool(copy, false))
            continue;
        uint64_t time_ns = checkpoint_at(copy->pool, copy->pool->header.generation)->time.ns;
        sweeps += time_ns != sweep_ns;
        sweep_ns = time_ns;
        if (sweeps > SWEEPS_TO_CATCH_UP || clock_now_ns() - began_ns > CATCH_UP_NS)
            return true;
    }
    return false;
}

static void fetch_collectives(struct copy *copy, struct collective_log *log)
{
    fetch(copy, &log->series_count, sizeof log->series_count);
    fetch(copy, &log->communicator_count, sizeof log->communicator_count);
    log->series_count = (uint32_t)min_u64(log->series_count, MAX_SERIES);
    log->communicator_count = (uint32_t)min_u64(log->communicator_count, MAX_COMMUNICATORS);
    fetch(copy, log->series, log->series_count * sizeof *log->series);
    fetch(copy, log->communicators, log->communicator_count * sizeof *log->communicators);
}

// These only grow, so they come last.
static bool fetch_names(struct copy *copy)
{
    struct pool *pool = copy->pool;
    fetch_collectives(copy, &pool->collectives);
    pool->memory.site_count = (uint32_t)min_u64(pool->memory.site_count, MAX_SITES - 1);
    fetch(copy, pool->memory.sites, (pool->memory.site_count + 1) * sizeof(struct site));
    fetch(copy, pool->memory.site_trends,
          min_u64(pool->memory.site_count + 1, TRENDED_SITES) * sizeof(struct trend));
    fetch(copy, pool->memory.tensor_trends, sizeof pool->memory.tensor_trends);
    fetch(copy, &pool->functions.count, sizeof pool->functions.count);
    fetch(copy, pool->functions.each,
          min_u64(pool->functions.count, MAX_NAMED_FRAMES) * sizeof *pool->functions.each);
    // The list of notes is at the start, and must name nothing beyond what is read.
    uint64_t fixed[ARENA_FIXED_PART + ARENA_FIXED_UNITS], units = 0;
    off_t offset = offsetof(struct pool, arena_mirror);
    bool is_read = pread(copy->fd, fixed, sizeof fixed, offset) > 0 &&
                   pread(copy->fd, &units, sizeof units, offset) > 0;
    void *arena = is_read ? arena_adopt(units) : NULL;
    if (!arena || pread(copy->fd, arena, units * ARENA_UNIT, offset) < 0)
        return false;
    memcpy(arena, fixed, sizeof fixed);
    return !copy->has_failed;
}

static bool is_this_boot(const struct ring_header *header)
{
    char boot_id[sizeof header->boot_id];
    return file_read_text(BOOT_ID_PATH, boot_id, sizeof boot_id) &&
           strncmp(boot_id, header->boot_id, sizeof boot_id) == 0;
}

// A process that died young left readings too close together to give the clock's rate. This
// machine's own give it, if it has not booted since.
static void set_clock(struct encoder *encoder, const struct copy *copy, bool is_live)
{
    const struct ring_header *header = &encoder->pool->header;
    const struct checkpoint *checkpoint = checkpoint_at(encoder->pool, header->generation);
    struct clock_reading from = header->generation ? checkpoint->earlier_time : header->start;
    struct clock_reading to = header->generation ? checkpoint->time : header->start;
    clock_uses_cycles = header->uses_cycles;
    struct clock_reading now = clock_read_both();
    bool can_ask = is_this_boot(header) && now.ns > to.ns && now.ticks > to.ticks;
    struct clock_scale *clock = &encoder->clock;
    clock_scale_update(clock, from);
    clock_scale_update(clock, to);
    if (can_ask && (is_live || to.ns - from.ns < TRUSTED_SPAN_NS))
        clock_scale_update(clock, now);
    // Time ends at the last sign of life.
    uint64_t ticks = max_u64(copy->last_ticks, to.ticks) + clock_ticks_per_ms / 1000;
    struct clock_reading end = {ticks, clock_scale_ns(clock, ticks)};
    if (!is_live) {
        *clock = (struct clock_scale){0};
        clock_scale_update(clock, from);
        clock_scale_update(clock, to);
        clock_scale_update(clock, end);
    }
    encoder->is_clock_frozen = true;
}

struct sweep *ring_copy(const char *path, bool is_live)
{
    struct copy copy = {open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW), .pool = pool_create()};
    struct sweep *sweep = memory_zeroed(sizeof *sweep);
    if (!sweep || copy.fd < 0 || !copy.pool || !fetch_steadily(&copy) || !fetch_names(&copy)) {
        memory_free(sweep);
        return NULL;
    }
    struct pool *pool = copy.pool;
    pool->header.schedule.is_locked = false;
    pool->header.path[PATH_MAX - 1] = pool->header.settings.manifest[PATH_MAX - 1] = '\0';
    if (copy.has_left_out_damage)
        diagnostic("%s is damaged, perhaps by its own process: some of its last calls are lost",
                   path);

    sweep_init(sweep, pool);
    set_clock(&sweep->encoder, &copy, is_live);
    if (pool->header.generation)
        checkpoint_load(sweep, checkpoint_at(pool, pool->header.generation));
    return sweep;
}
