#include "encode/checkpoint.h"

#include "base/os/backing.h"

_Static_assert(sizeof(struct checkpoint) <= CHECKPOINT_ROOM, "the pool needs more room");

static void put(void *target, const void *source, size_t size)
{
    backing_provide(target, size);
    if (size)
        memcpy(target, source, size);
}

static size_t used_size(const struct call_track *track)
{
    return offsetof(struct call_track, open) +
           min_u64(track->depth, MAX_CALL_DEPTH) * sizeof *track->open;
}

static void save_track(struct checkpoint *saved, const struct call_track *track, size_t position)
{
    put(&saved->tracks[position], track, used_size(track));
    size_t *size = &saved->tracks[position].ranges.pushes.size;
    if (*size > PUSHES_ROOM - saved->pushes_size)
        *size = 0;
    put(saved->pushes + saved->pushes_size, track->ranges.pushes.data, *size);
    saved->pushes_size += (uint32_t)*size;
}

void checkpoint_save(const struct sweep *sweep)
{
    const struct encoder *encoder = &sweep->encoder;
    struct ring_header *header = &encoder->pool->header;
    uint64_t generation = atomic_load(&header->generation) + 1;
    struct checkpoint *saved = checkpoint_at(encoder->pool, generation);
    backing_provide(saved, offsetof(struct checkpoint, drops.each));
    saved->file_size = sweep->file.size;
    saved->carried_bytes = sweep->carried_bytes;
    saved->oldest_segment = sweep->file.oldest_segment;
    saved->track_count = (uint32_t)BUFFER_COUNT(&encoder->tracks, struct call_track);
    saved->tally_count = (uint32_t)BUFFER_COUNT(&encoder->tallies.rows, struct call_tally);
    saved->progress = encoder->progress;
    memcpy(saved->sequences, encoder->sequences, sizeof saved->sequences);
    memcpy(saved->usage, encoder->memory.usage, sizeof saved->usage);
    saved->earlier_time = clock_scale_oldest(&encoder->clock);
    saved->time = encoder->clock.latest;
    memcpy(saved->path, sweep->file.path, strlen(sweep->file.path) + 1);
    if (saved->drops.total != sweep->drops.total)
        put(&saved->drops, &sweep->drops, sizeof saved->drops);
    put(saved->tallies, encoder->tallies.rows.data, encoder->tallies.rows.size);
    saved->pushes_size = 0;
    for (size_t i = 0; i < saved->track_count; i++)
        save_track(saved, &BUFFER_ITEMS(&encoder->tracks, struct call_track)[i], i);
    atomic_store(&header->generation, generation);
}

// Labels go on from the file's count, and are defined again as they are needed.
static struct sequence resumed(struct sequence saved)
{
    saved.labels = (struct map){0};
    return saved;
}

static struct buffer take_pushes(struct bytes *all, size_t size)
{
    struct buffer pushes = {0};
    for (size = min_u64(size, all->size); size >= sizeof(struct record);) {
        size_t each = ((const struct record *)all->data)->size;
        if (each < sizeof(struct record) || each > size)
            break;
        buffer_append(&pushes, all->data, each);
        *all = (struct bytes){all->data + each, all->size - each};
        size -= each;
    }
    return pushes;
}

static void load_track(struct encoder *encoder, const struct call_track *saved, size_t position,
                       struct bytes *pushes)
{
    struct call_track *track = buffer_push(&encoder->tracks, sizeof *track);
    if (!track)
        return;
    memcpy(track, saved, used_size(saved));
    track->sequence = resumed(track->sequence);
    track->ranges.pushes = take_pushes(pushes, saved->ranges.pushes.size);
    track->first_held = track->block;
    // The queue may have gone to another thread since.
    struct queue *queue = &encoder->pool->queues[position];
    if (track->has_ended && track->serial == queue->serial)
        atomic_store(&queue->state, QUEUE_FREE);
    if (track->has_ended)
        track->serial = 0;
    if (track->serial)
        map_put(&encoder->track_positions, track->serial, position + 1);
}

void checkpoint_load(struct sweep *sweep, const struct checkpoint *checkpoint)
{
    struct encoder *encoder = &sweep->encoder;
    sweep->carried_bytes = checkpoint->carried_bytes;
    sweep->drops = checkpoint->drops;
    encoder->progress = checkpoint->progress;
    encoder->events.packets.compression =
        (enum compression)encoder->pool->header.settings.compression;
    atomic_store(&encoder->pool->memory.taken, encoder->progress.log_position);
    for (size_t i = 0; i < SHARED_SEQUENCES; i++)
        encoder->sequences[i] = resumed(checkpoint->sequences[i]);
    memcpy(encoder->memory.usage, checkpoint->usage, sizeof checkpoint->usage);

    for (size_t i = 0; i < checkpoint->tally_count && i < MAX_TALLIES; i++)
        *tallies_row(&encoder->tallies, checkpoint->tallies[i].key) = checkpoint->tallies[i];
    struct bytes pushes = {checkpoint->pushes, min_u64(checkpoint->pushes_size, PUSHES_ROOM)};
    for (size_t i = 0; i < checkpoint->track_count && i < QUEUE_COUNT; i++)
        load_track(encoder, &checkpoint->tracks[i], i, &pushes);
    stacks_recall_functions(&encoder->stacks);
    encode_memory_recall(encoder);
}
