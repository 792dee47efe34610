#include "rewrite/cut.h"

#include "reader/catalog.h"
#include "support/set.h"

// An event from before the window that may yet be wanted: the start of a slice that has not ended,
// or a counter's latest value.
struct held {
    uint64_t time_ns;
    uint32_t sequence;
    bool is_absolute;
    struct buffer packet;
};

struct cut_track {
    struct buffer held;
    unsigned late_depth; // Of open slices that began after the window.
    bool is_clipped;
    // The work that began last.
    uint64_t key, start_ns;
    struct attributes_of_work {
        bool is_work, is_exact, is_pageable;
        char direction[sizeof "HtoD"];
    } work;
};

static uint64_t *time_of(struct cut *cut, uint32_t sequence)
{
    while (BUFFER_COUNT(&cut->sequence_times, uint64_t) <= sequence)
        must_push(&cut->sequence_times, sizeof(uint64_t));
    return &BUFFER_ITEMS(&cut->sequence_times, uint64_t)[sequence];
}

static struct cut_track *track_of(struct cut *cut, uint64_t uuid)
{
    if (!map_get(&cut->track_positions, uuid)) {
        must_push(&cut->tracks, sizeof(struct cut_track));
        must_put(&cut->track_positions, uuid, cut->track_positions.count + 1);
    }
    return &BUFFER_ITEMS(&cut->tracks, struct cut_track)[map_get(&cut->track_positions, uuid) - 1];
}

static struct bytes bytes_of(const struct buffer *buffer)
{
    return (struct bytes){must_have(buffer->failed ? NULL : buffer->data ?: (void *)""), buffer->size};
}

static void copy_without(struct buffer *out, struct bytes packet, uint32_t first, uint32_t second)
{
    out->size = 0;
    for (struct proto_field field; proto_next(&packet, &field);)
        if (field.number != first && field.number != second)
            proto_put_field(out, &field);
}

// Later events may need the labels that came with this one.
static void drop_event(struct cut *cut, struct bytes packet)
{
    if (!proto_find(packet, PACKET_INTERNED_DATA).number)
        return;
    copy_without(&cut->packet, packet, PACKET_TRACK_EVENT, PACKET_TIMESTAMP);
    rewriter_put(cut->rewriter, bytes_of(&cut->packet));
}

static void keep_event(struct cut *cut, struct bytes packet, uint32_t sequence, bool is_absolute,
                       uint64_t time_ns)
{
    uint64_t *last_ns = time_of(cut, sequence);
    time_ns = is_absolute ? time_ns : max_u64(time_ns, *last_ns);
    copy_without(&cut->packet, packet, PACKET_TIMESTAMP, PACKET_TIMESTAMP);
    proto_put_varint(&cut->packet, PACKET_TIMESTAMP, time_ns - (is_absolute ? 0 : *last_ns));
    *last_ns = time_ns;
    rewriter_saw_time(cut->rewriter, max_u64(time_ns, cut->from_ns));
    rewriter_put(cut->rewriter, bytes_of(&cut->packet));
}

static void hold(struct cut *cut, struct cut_track *track, struct bytes packet,
                 const struct trace_event *event, bool is_clipped)
{
    drop_event(cut, packet);
    struct held *held = must_push(&track->held, sizeof *held);
    *held = (struct held){is_clipped ? cut->from_ns : event->time_ns, event->sequence,
                          .is_absolute = event->names_its_track};
    copy_without(&held->packet, packet, PACKET_INTERNED_DATA, PACKET_INTERNED_DATA);
}

static void forget_last(struct cut_track *track)
{
    track->held.size -= sizeof(struct held);
    buffer_free(
        &BUFFER_ITEMS(&track->held, struct held)[BUFFER_COUNT(&track->held, struct held)].packet);
}

static void release(struct cut *cut, struct cut_track *track)
{
    BUFFER_FOR_EACH(struct held, held, &track->held) {
        keep_event(cut, bytes_of(&held->packet), held->sequence, held->is_absolute, held->time_ns);
        buffer_free(&held->packet);
    }
    track->held.size = 0;
}

// Calls and work keep their true times. A range or an unmeasured stretch may span the whole run.
static bool is_clipped_category(const char *category)
{
    return strcmp(category, CATEGORY_NVTX) == 0 || strcmp(category, CATEGORY_GAP) == 0;
}

static void begin_work(struct cut_track *track, struct event_reader *reader,
                       const struct trace_event *begin)
{
    struct item item = item_of_event(reader, begin);
    enum api_effect effect = effect_of_category(item.category);
    track->is_clipped = is_clipped_category(item.category);
    track->work.is_work = effect_is_among(effect, WORK_EFFECTS);
    if (!track->work.is_work)
        return;
    struct attributes attributes = item_attributes(&item);
    struct work_identity identity = work_identify(effect, item.name, &attributes);
    track->key = group_key_fold(group_key_of_name(identity.kind, identity.name), identity.shape);
    track->start_ns = begin->time_ns;
    track->work.is_exact = attributes.is_exact;
    track->work.is_pageable = attributes.is_pageable;
    snprintf(track->work.direction, sizeof track->work.direction, "%s", attributes.true_direction);
}

// What is left out still says how long the window's untimed work of its kind takes.
static void drop_slice_end(struct cut *cut, struct cut_track *track, struct bytes packet,
                           uint64_t end_ns)
{
    drop_event(cut, packet);
    if (!track->work.is_work)
        return;
    struct timings timed =
        timings_of(end_ns - min_u64(end_ns, track->start_ns), track->work.is_exact,
                   track->work.is_pageable, track->work.direction);
    means_add(&cut->means, track->key, &timed, MAX_CARRIED_GROUPS);
}

static void take_slice(struct cut *cut, struct event_reader *reader, struct bytes packet,
                       const struct trace_event *event)
{
    struct cut_track *track = track_of(cut, event->track->uuid);
    bool begins = event->type == EVENT_BEGIN, is_early = event->time_ns < cut->from_ns;
    if (begins && event->names_its_track)
        begin_work(track, reader, event);
    if (begins && is_early && BUFFER_COUNT(&track->held, struct held) < TRACE_MAX_DEPTH) {
        hold(cut, track, packet, event, track->is_clipped);
    } else if (!begins && track->held.size && !track->late_depth &&
               (is_early || slice_goes_on(reader, event))) {
        forget_last(track);
        drop_slice_end(cut, track, packet, event->time_ns);
    } else if (begins && (event->time_ns > cut->to_ns || is_early)) {
        track->late_depth++;
        drop_event(cut, packet);
    } else if (!begins && track->late_depth > 0) {
        track->late_depth--;
        drop_slice_end(cut, track, packet, event->time_ns);
    } else {
        cut->kept_slices += begins || track->held.size;
        release(cut, track);
        keep_event(cut, packet, event->sequence, event->names_its_track,
                   track->is_clipped ? min_u64(event->time_ns, cut->to_ns) : event->time_ns);
    }
}

static void take_counter(struct cut *cut, struct bytes packet, const struct trace_event *event)
{
    struct cut_track *track = track_of(cut, event->track->uuid);
    if (event->time_ns < cut->from_ns) {
        if (track->held.size)
            forget_last(track);
        hold(cut, track, packet, event, true);
    } else if (event->time_ns <= cut->to_ns) {
        release(cut, track);
        keep_event(cut, packet, event->sequence, true, event->time_ns);
    }
}

static bool is_inside(const struct cut *cut, uint64_t time_ns)
{
    return cut->from_ns <= time_ns && time_ns <= cut->to_ns;
}

// A flow's two ends come one after the other, and both must be kept or neither.
static void take_flow(struct cut *cut, struct bytes packet, const struct trace_event *event)
{
    bool starts =
        proto_find(proto_find(event->fields, EVENT_LEGACY).bytes, LEGACY_PHASE).value == 's';
    drop_event(cut, packet);
    if (!starts && cut->held_flow.size && is_inside(cut, event->time_ns)) {
        rewriter_put(cut->rewriter, bytes_of(&cut->held_flow));
        copy_without(&cut->packet, packet, PACKET_INTERNED_DATA, PACKET_INTERNED_DATA);
        rewriter_put(cut->rewriter, bytes_of(&cut->packet));
    }
    cut->held_flow.size = 0;
    if (starts && is_inside(cut, event->time_ns))
        copy_without(&cut->held_flow, packet, PACKET_INTERNED_DATA, PACKET_INTERNED_DATA);
}

static void start_process(struct cut *cut, struct event_reader *reader,
                          const struct trace_event *note)
{
    uint64_t start_ns = note->time_ns;
    struct bytes fields = note->fields;
    for (struct trace_arg arg; event_next_arg(reader, note->sequence, &fields, &arg);)
        start_ns = arg.known == IS_START ? arg.value : start_ns;
    if (cut->is_relative) {
        cut->from_ns += min_u64(start_ns, UINT64_MAX - cut->from_ns);
        cut->to_ns += min_u64(start_ns, UINT64_MAX - cut->to_ns);
    }
    cut->is_relative = false;
    if (cut->process != note->track->uuid)
        cut_ledger_free(&cut->ledger);
    cut->process = note->track->uuid;
}

static void take_instant(struct cut *cut, struct event_reader *reader, struct bytes packet,
                         const struct trace_event *event)
{
    static const char *const lasting[] = {
        NOTE_PROCESS, NOTE_DRIVER,       NOTE_DEVICE, NOTE_UNKNOWN_PYTHON, NOTE_UNKNOWN_TORCH,
        NOTE_SEGMENT, NOTE_ENDING,       NOTE_GRAPH,  NOTE_GRAPH_NODES,    NOTE_INIT,
        NOTE_LOADER,  NOTE_UNKNOWN_POOL, NOTE_CORE,   NOTE_COMMUNICATOR};
    const char *name = event_title(reader, event->sequence, event->fields).name;
    if (strcmp(name, NOTE_PROCESS) == 0)
        start_process(cut, reader, event);
    bool is_kept = is_inside(cut, event->time_ns) && strcmp(name, NOTE_EARLIER) != 0 &&
                   strcmp(name, NOTE_EARLIER_WORK) != 0 && strcmp(name, NOTE_EARLIER_NODES) != 0 &&
                   strcmp(name, NOTE_COLLECTIVES) != 0;
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        is_kept |= strcmp(name, lasting[i]) == 0;
    if (is_kept)
        keep_event(cut, packet, event->sequence, event->names_its_track,
                   min_u64(max_u64(event->time_ns, cut->from_ns), cut->to_ns));
    else
        drop_event(cut, packet);
}

static void take_other(struct cut *cut, struct bytes packet, const struct trace_event *event)
{
    if (proto_find(packet, PACKET_SEQUENCE_FLAGS).value & SEQUENCE_CLEARED)
        *time_of(cut, event->sequence) = event->time_ns;
    if (!proto_find(packet, PACKET_PROFILE).number)
        rewriter_put(cut->rewriter, packet);
}

static void take(void *context, struct event_reader *reader, struct bytes packet,
                 const struct trace_event *event)
{
    struct cut *cut = context;
    if (event->type == EVENT_LEDGER)
        cut_ledger_take(&cut->ledger, cut->rewriter, packet,
                        (struct cut_window){cut->from_ns, cut->to_ns});
    else if (!event->fields.size || event->type == EVENT_MEANS)
        take_other(cut, packet, event);
    else if (!event->type || !event->track)
        take_flow(cut, packet, event);
    else if (event->type == EVENT_COUNTER)
        take_counter(cut, packet, event);
    else if (event->type == EVENT_INSTANT)
        take_instant(cut, reader, packet, event);
    else
        take_slice(cut, reader, packet, event);
}

// What is still held never ended, and so overlaps the window.
static void end(void *context)
{
    struct cut *cut = context;
    cut_ledger_flush(&cut->ledger, cut->rewriter, cut->from_ns);
    BUFFER_FOR_EACH(struct cut_track, track, &cut->tracks) {
        release(cut, track);
        buffer_free(&track->held);
    }
    for (size_t i = 0; i < cut->means.positions.count; i++) {
        cut->packet.size = 0;
        means_write(&cut->means, i, &cut->packet);
        rewriter_put(cut->rewriter, bytes_of(&cut->packet));
    }
    means_free(&cut->means);
    cut->tracks.size = 0;
    map_free(&cut->track_positions);
}

void cut_add_trace(struct cut *cut, struct event_reader *reader)
{
    rewriter_copy(cut->rewriter, reader, &(struct packet_filter){cut, take, end});
}

void cut_free(struct cut *cut)
{
    buffer_free(&cut->sequence_times);
    buffer_free(&cut->tracks);
    buffer_free(&cut->packet);
    buffer_free(&cut->held_flow);
    cut_ledger_free(&cut->ledger);
}
