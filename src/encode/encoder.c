#include "encode/encoder.h"

#include "encode/encode_args.h"

uint64_t encoder_read_clock(struct encoder *encoder)
{
    if (encoder->is_clock_frozen)
        return UINT64_MAX;
    clock_scale_update(&encoder->clock, clock_read_both());
    clock_publish_rate(&encoder->clock);
    return encoder->clock.latest.ticks;
}

static void describe(struct encoder *encoder, const struct call_track *track)
{
    track_describe_thread(&encoder->events, track->uuid, encoder->pool->header.pid, track->tid,
                          track->name.text);
}

static void write_begin(struct encoder *encoder, struct call_track *track, struct open_call *call)
{
    const struct record *record = open_record(call);
    call->is_written = true;
    event_open(&encoder->events, &track->sequence, EVENT_BEGIN, call->start_ns);
    if (record->kind == RECORD_CALLBACK) {
        encode_callback(encoder, track, (const struct callback_record *)record->payload);
        return;
    }
    encode_begin_args(&encoder->events, record);
    event_close(&encoder->events);
}

void call_track_open(struct encoder *encoder, struct call_track *track, uint64_t time_ns)
{
    if (!track->tid)
        return;
    size_t position = (size_t)(track - BUFFER_ITEMS(&encoder->tracks, struct call_track));
    uint32_t id = encoder->sequences[0].id + SHARED_SEQUENCES + (uint32_t)position;
    if (track->sequence.id != id)
        track->sequence.time_ns = 0;
    track->sequence.id = id;
    track->segment_start_ns = track->depth ? track->open[0].start_ns : time_ns;
    describe(encoder, track);
    sequence_start(&encoder->events, &track->sequence, track->uuid, track->segment_start_ns);
    for (struct open_call *call = track->open; call < track->open + track->depth; call++)
        if (call->is_written)
            write_begin(encoder, track, call);
    ranges_resume(encoder, track);
}

void call_track_start(struct encoder *encoder, struct call_track *track, const struct queue *queue,
                      struct thread_name name)
{
    *track = (struct call_track){.serial = queue->serial,
                                 .sequence = track->sequence,
                                 .uuid = track_uuid(encoder, TRACK_OF_THREAD, queue->serial),
                                 .tid = queue->tid,
                                 .name = name};
    map_put(&encoder->track_positions, track->serial,
            1 + (size_t)(track - BUFFER_ITEMS(&encoder->tracks, struct call_track)));
    call_track_open(encoder, track, clock_scale_ns(&encoder->clock, queue->start_ticks));
}

void call_track_suspend(struct encoder *encoder, struct call_track *track)
{
    for (unsigned depth = track->depth; depth-- > 0;) {
        if (!track->open[depth].is_written)
            continue;
        event_open(&encoder->events, &track->sequence, EVENT_END, encoder->clock.latest.ns);
        event_add_number(&encoder->events, KEY_CONTINUES, ARG_BOOL, true);
        event_close(&encoder->events);
    }
    ranges_suspend(encoder, track);
}

void call_track_reveal(struct encoder *encoder, struct call_track *track)
{
    struct open_call *call = track->depth ? &track->open[track->depth - 1] : NULL;
    if (!call || call->is_written)
        return;
    // A track's time cannot run backwards, and a note finds its call by this.
    if (open_record(call)->flags & RECORD_BRIEF)
        call->start_ns = max_u64(call->start_ns, track->sequence.time_ns);
    write_begin(encoder, track, call);
}

void call_track_rename(struct encoder *encoder, struct call_track *track, struct thread_name name)
{
    if (!track->tid || strcmp(track->name.text, name.text) == 0)
        return;
    track->name = name;
    describe(encoder, track);
}

// Only recorded calls earn a budget, or have times to go by.
static void count_working_time(struct encoder *encoder, struct call_track *track,
                               enum api_effect effect, const struct open_call *call)
{
    if (!effect_enqueues_work(effect) && !effect_waits(effect))
        return;
    uint64_t gap_ns = call->start_ns - min_u64(call->start_ns, track->worked_until_ns);
    uint64_t took_ns = track->last.end_ns - call->start_ns;
    track->worked_until_ns = track->last.end_ns;
    if (!call->is_written || (open_record(call)->flags & RECORD_BRIEF))
        return;
    struct work_done *done = &encoder->done;
    done->operations += effect_enqueues_work(effect);
    bool is_pause = gap_ns > WORKING_GAP_NS;
    done->pauses += is_pause;
    done->host_ns += took_ns + (is_pause ? 0 : gap_ns);
    track->paused_ns += is_pause ? gap_ns : 0;
    track->has_new_pause |= is_pause;
    if (effect == API_ENQUEUES_KERNEL)
        cost_see_launch(&encoder->meter, took_ns);
}

// `end` is NULL for a call that the program left without a return.
static void finish_call(struct encoder *encoder, struct call_track *track, const struct record *end,
                        uint64_t time_ns)
{
    const struct open_call *call = &track->open[--track->depth];
    const struct record *begin = open_record(call);
    bool is_call = begin->kind == RECORD_BEGIN;
    if (call->is_written) {
        stack_id stack = end ? record_stack(end) : 0;
        bool is_graph =
            is_call && end && api_functions[begin->function].effect == API_ENQUEUES_GRAPH;
        if (is_graph)
            graph_define(encoder, end->name);
        if (stack)
            stack_define(&encoder->stacks, &encoder->events.packets, stack);
        event_open(&encoder->events, &track->sequence, EVENT_END, time_ns);
        if (is_call && end)
            encode_end_args(&encoder->events, &encoder->stacks, begin, end);
        if (is_graph)
            graph_add_launch(&encoder->events, end->name);
        if (stack)
            stack_add_to_event(&encoder->stacks, &encoder->events, stack);
        event_close(&encoder->events);
    }
    if (!is_call)
        return;
    struct tally_key key = {begin->name ?: (end ? end->name : 0), (uint16_t)begin->function,
                            .is_captured = end && (end->flags & RECORD_CAPTURED)};
    uint64_t end_ns = max_u64(time_ns, call->start_ns);
    // A coarse time may lie before the end of the call before it.
    track->last = (struct last_call){key, max_u64(end_ns, track->last.end_ns)};
    if (!key.is_captured && key.function < API_FUNCTION_COUNT)
        count_working_time(encoder, track, api_functions[key.function].effect, call);
    encoder->meter.calls += call->is_written;
    struct call_sums once = {1, end && api_is_error(end->result), end_ns - call->start_ns};
    struct call_tally *tally = tallies_row(&encoder->tallies, key);
    sums_add(&tally->all, once);
    if (!call->is_written) {
        sums_add(&tally->unreported, once);
        encoder->progress.unrecorded_calls++;
    }
}

static void abandon_calls(struct encoder *encoder, struct call_track *track, unsigned depth,
                          uint64_t time_ns)
{
    while (track->depth > depth)
        finish_call(encoder, track, NULL, time_ns);
}

void call_track_end(struct encoder *encoder, struct call_track *track)
{
    abandon_calls(encoder, track, 0, track->sequence.time_ns);
    map_free(&track->sequence.labels);
    buffer_free(&track->ranges.pushes);
    track->has_ended = true;
}

static void encode_begin(struct encoder *encoder, struct call_track *track,
                         const struct record *record, uint64_t time_ns)
{
    // The stack grows down, so a call that is still running has a higher frame than this one.
    unsigned running = (unsigned)min_u64(track->depth, MAX_CALL_DEPTH - 1);
    while (running > 0 &&
           (int32_t)(open_record(&track->open[running - 1])->frame - record->frame) <= 0)
        running--;
    abandon_calls(encoder, track, running, time_ns);
    if (track->depth == 0 && track->sequence.label_count > LABELS_PER_SEQUENCE)
        sequence_start(&encoder->events, &track->sequence, track->uuid, time_ns);

    struct open_call *call = &track->open[track->depth++];
    call->start_ns = time_ns;
    call->report_age_ns = call->stack = call->is_written = 0;
    memcpy(call->record, record, min_u64(record->size, sizeof call->record));
    encoder->progress.calls += record->kind == RECORD_BEGIN;
    if (!(record->flags & RECORD_BRIEF) && encoder_is_recording(encoder, record->ticks))
        write_begin(encoder, track, call);
}

static void encode_end(struct encoder *encoder, struct call_track *track,
                       const struct record *record, uint64_t time_ns)
{
    unsigned depth = track->depth;
    while (depth > 0 && open_record(&track->open[depth - 1])->frame != record->frame)
        depth--;
    if (depth == 0)
        return;
    abandon_calls(encoder, track, depth, time_ns);
    finish_call(encoder, track, record, time_ns);
}

static void take_overdue(struct encoder *encoder, const struct work_record *work)
{
    struct overdue_work overdue = {*work, clock_scale_ns(&encoder->clock, work->launch.ticks)};
    overdue_add(&encoder->progress.overdue, &overdue);
    encode_overdue_work(encoder, &overdue);
}

void encode_record(struct encoder *encoder, struct call_track *track, const struct record *record)
{
    uint64_t time_ns = clock_scale_ns(&encoder->clock, record->ticks);
    switch (record->kind) {
    case RECORD_BEGIN:
    case RECORD_CALLBACK:
        encode_begin(encoder, track, record, time_ns);
        break;
    case RECORD_END:
        encode_end(encoder, track, record, time_ns);
        break;
    case RECORD_WORK:
        encode_work(encoder, (const struct work_record *)record->payload, record->ticks);
        break;
    case RECORD_UNFINISHED:
        take_overdue(encoder, (const struct work_record *)record->payload);
        break;
    case RECORD_COLLECTIVE:
        encode_collective(encoder, track, record, time_ns);
        break;
    case RECORD_LINK:
        encode_link(encoder, (const struct link_record *)record->payload);
        break;
    default:
        encode_range(encoder, track, record, time_ns);
    }
}
