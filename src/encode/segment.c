// The start and end of a file. Each one defines its own labels, tracks and stacks, and begins with
// all that a reader needs of the run so far.
#include "encode/encoder.h"

enum {
    // Sequence ids: the notice, the shared ones, and then one for each queue.
    SEQUENCE_ID_SPAN = 2 * QUEUE_COUNT
};

static bool is_live(const struct call_track *track)
{
    return track->serial && track->tid && !track->has_ended;
}

static void write_threads(struct encoder *encoder)
{
    BUFFER_FOR_EACH(struct call_track, track, &encoder->tracks) {
        if (!is_live(track))
            continue;
        encode_last_call(encoder, track);
        if (track->depth && track->open[track->depth - 1].report_age_ns)
            encode_blocked_call(encoder, track);
    }
}

void segment_start(struct encoder *encoder)
{
    const struct ring_header *header = &encoder->pool->header;
    struct event_writer *events = &encoder->events;
    uint32_t segment = ++encoder->progress.segment;
    // Ids differ between files, so that they can be joined. Older versions of Perfetto reject the
    // clocks of a sequence whose id has the top bit set.
    uint32_t span = (uint32_t)((header->run_id >> 33) / SEQUENCE_ID_SPAN + segment);
    uint32_t notice_id = span % ((1U << 31) / SEQUENCE_ID_SPAN) * SEQUENCE_ID_SPAN + 1;
    packet_writer_start(
        &events->packets, (enum compression)header->settings.compression,
        (struct trace_identity){encoder->is_anonymous ? 0 : header->run_id, segment});
    packet_writer_add_notice(&events->packets, notice_id, encoder->clock.latest.ns);
    for (uint32_t i = 0; i < SHARED_SEQUENCES; i++) {
        encoder->sequences[i].id = notice_id + 1 + i;
        encoder->sequences[i].time_ns = 0;
        if (i != SEQUENCE_OF_NOTES)
            sequence_start_unordered(events, &encoder->sequences[i]);
    }
    map_free(&encoder->stacks.defined);
    timeline_forget_tracks(&encoder->timeline);
    encode_process(encoder);
    if (segment == 1)
        return;

    struct note note;
    for (size_t i = 0; i < encoder->progress.notes_written && notes_get(i, &note); i++)
        encode_note(encoder, &note);
    encode_running_totals(encoder);
    encode_means(encoder);
    const struct overdue_list *overdue = &encoder->progress.overdue;
    for (size_t i = 0; i < overdue->count && i < COUNT_OF(overdue->each); i++)
        encode_overdue_work(encoder, &overdue->each[i]);
    encode_note(encoder, &(struct note){.title = NOTE_SEGMENT});
    encode_collective_totals(encoder, true);
    encoder->progress.heap_index = 0;
    encode_memory_totals(encoder, false);
    BUFFER_FOR_EACH(struct call_track, track, &encoder->tracks)
        if (is_live(track))
            call_track_open(encoder, track, max_u64(track->last.end_ns, track->sequence.time_ns));
    write_threads(encoder);
}

void segment_end(struct encoder *encoder, const char *ending)
{
    bool has_next = strcmp(ending, ENDING_ROTATED) == 0;
    BUFFER_FOR_EACH(struct call_track, track, &encoder->tracks)
        if (is_live(track))
            (has_next ? call_track_suspend : call_track_reveal)(encoder, track);
    if (!has_next)
        write_threads(encoder);
    encode_unrecorded(encoder);
    encode_collective_totals(encoder, true);
    counters_flush(encoder);
    encode_heap_profile(encoder, true);
    encode_note(encoder, &(struct note){NOTE_ENDING, {{KEY_ENDING, .text = ending}}});
    packet_writer_complete(&encoder->events.packets);
}
