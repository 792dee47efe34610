// NCCL's operations, on a track for each communicator, and the totals of those that a file lacks.
#include "encode/encoder.h"

#include <inttypes.h>
#include <stdio.h>

// A reader takes the larger of the first two, and not their sum.
struct shown_series {
    uint64_t listed_count, noted_count;
    uint64_t latest_count; // At the last flush.
};

struct shown_communicator {
    uint32_t edition;
    bool has_track;
};

// NULL if memory has run out.
static void *element(struct buffer *array, size_t position, size_t size)
{
    if (array->size <= position * size && !buffer_push(array, (position + 1) * size - array->size))
        return NULL;
    return array->data + position * size;
}

static struct shown_series *shown_series(struct encoder *encoder, size_t position)
{
    return element(&encoder->timeline.shown_series, position, sizeof(struct shown_series));
}

static struct shown_communicator *shown_communicator(struct encoder *encoder, size_t position)
{
    return element(&encoder->timeline.shown_communicators, position,
                   sizeof(struct shown_communicator));
}

static const struct communicator_row *communicator_of(const struct encoder *encoder,
                                                      const struct series_row *series)
{
    return &encoder->pool->collectives.communicators[series->communicator % MAX_COMMUNICATORS];
}

static void close_with_operation(struct encoder *encoder, const struct collective_record *record)
{
    struct event_writer *events = &encoder->events;
    const struct series_row *series = &encoder->pool->collectives.series[record->series];
    event_add_number(events, KEY_COMMUNICATOR, ARG_ADDRESS, communicator_of(encoder, series)->id);
    event_add_number(events, KEY_SEQUENCE, ARG_UNSIGNED, record->sequence);
    event_add_number(events, KEY_BYTES, ARG_UNSIGNED, record->bytes);
    if (collective_has_peer(series->kind))
        event_add_number(events, KEY_PEER, ARG_UNSIGNED, (uint32_t)series->peer);
    if (record->count != 1)
        event_add_number(events, KEY_COUNT, ARG_UNSIGNED, record->count);
    if (record->joins_group)
        event_add_number(events, KEY_JOINS_GROUP, ARG_BOOL, true);
    if (record->is_in_graph)
        event_add_number(events, KEY_IN_GRAPH, ARG_BOOL, true);
    if (record->stack)
        stack_add_to_event(&encoder->stacks, events, record->stack);
    event_close(events);
}

void encode_collective(struct encoder *encoder, const struct call_track *track,
                       const struct record *whole, uint64_t time_ns)
{
    const struct collective_record *record = (const struct collective_record *)whole->payload;
    const struct collective_log *log = &encoder->pool->collectives;
    if (!encoder_is_recording(encoder, whole->ticks) || record->series >= log->series_count)
        return;
    const struct series_row *series = &log->series[record->series];
    struct shown_communicator *communicator = shown_communicator(encoder, series->communicator);
    struct shown_series *shown = shown_series(encoder, record->series);
    if (!communicator || !shown)
        return;
    shown->listed_count += record->count;
    struct event_writer *events = &encoder->events;
    struct track_time at = {track_uuid(encoder, TRACK_OF_COMMUNICATOR, series->communicator),
                            time_ns};
    if (!communicator->has_track) {
        char name[64];
        snprintf(name, sizeof name, "Communicator 0x%" PRIx64,
                 communicator_of(encoder, series)->id);
        track_describe_child(events, at.track, track_uuid(encoder, TRACK_OF_PROCESS, 0), name,
                             MERGE_NEVER);
        communicator->has_track = true;
    }
    stack_define(&encoder->stacks, &events->packets, record->stack);
    event_open_at(events, encoder_work_sequence(encoder), EVENT_INSTANT, at);
    event_set_name(events, label_for(events, LABEL_EVENT, collective_name(series->kind)),
                   CATEGORY_COLLECTIVE);
    event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)track->tid);
    close_with_operation(encoder, record);
}

static void write_communicator(struct encoder *encoder, const struct communicator_row *row)
{
    struct event_writer *events = note_open(encoder, NOTE_COMMUNICATOR);
    const struct membership *membership = &row->membership;
    event_add_number(events, KEY_COMMUNICATOR, ARG_ADDRESS, row->id);
    event_add_number(events, KEY_LOCAL_RANKS, ARG_UNSIGNED, membership->local_ranks);
    if (membership->parent) {
        event_add_number(events, KEY_PARENT, ARG_ADDRESS, membership->parent);
        event_add_number(events, KEY_SPLIT_KEY, ARG_SIGNED, (uint64_t)(int64_t)membership->key);
    }
    if (membership->size) {
        event_add_number(events, KEY_SIZE, ARG_UNSIGNED, (uint32_t)membership->size);
        event_add_number(events, KEY_RANK, ARG_UNSIGNED, (uint32_t)membership->rank);
    }
    event_close(events);
}

static void write_totals(struct encoder *encoder, uint16_t position, uint64_t count)
{
    const struct series_row *series = &encoder->pool->collectives.series[position];
    struct collective_record last = {series->last_sequence, series->last_bytes, 1,
                                     series->last_stack, .series = position};
    stack_define(&encoder->stacks, &encoder->events.packets, last.stack);
    struct event_writer *events = note_open(encoder, NOTE_COLLECTIVES);
    event_add_word(events, KEY_CALL, collective_name(series->kind));
    event_add_number(events, KEY_TOTAL_COUNT, ARG_UNSIGNED, count);
    event_add_number(events, KEY_TOTAL_BYTES, ARG_UNSIGNED, series->bytes);
    event_add_number(events, KEY_TIME, ARG_UNSIGNED,
                     clock_scale_ns(&encoder->clock, series->last_ticks));
    close_with_operation(encoder, &last);
}

void encode_collective_totals(struct encoder *encoder, bool includes_busy)
{
    const struct collective_log *log = &encoder->pool->collectives;
    for (size_t i = 0; i < log->communicator_count; i++) {
        struct shown_communicator *shown = shown_communicator(encoder, i);
        uint32_t edition = log->communicators[i].edition;
        if (shown && shown->edition != edition) {
            shown->edition = edition;
            write_communicator(encoder, &log->communicators[i]);
        }
    }
    for (size_t i = 0; i < log->series_count; i++) {
        struct shown_series *shown = shown_series(encoder, i);
        uint64_t count = log->series[i].count;
        if (shown && count > max_u64(shown->listed_count, shown->noted_count) &&
            (includes_busy || count == shown->latest_count))
            write_totals(encoder, (uint16_t)i, shown->noted_count = count);
        if (shown)
            shown->latest_count = count;
    }
}
