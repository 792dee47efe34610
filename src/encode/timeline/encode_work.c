// The encoder's device tracks, callbacks and flows.
#include "base/arena/symbols.h"
#include "encode/encode_args.h"
#include "encode/encoder.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TRACK_NAME_MAX = 200
};

// One nanosecond in, so that a flow never ties with the start of its call. No track, no call.
static struct track_time moment_of(const struct encoder *encoder, struct call_site site)
{
    if (!site.thread_serial || !clock_scale_remembers(&encoder->clock, site.ticks) ||
        !encoder_is_recording(encoder, site.ticks))
        return (struct track_time){0};
    return (struct track_time){track_uuid(encoder, TRACK_OF_THREAD, site.thread_serial),
                               clock_scale_ns(&encoder->clock, site.ticks) + 1};
}

// Perfetto counts a flow as an error unless the same file has a slice at each end.
static bool has_slice_at(const struct encoder *encoder, struct track_time at)
{
    uint64_t serial = (at.track - track_uuid(encoder, TRACK_OF_THREAD, 0)) >> 8;
    if (!at.track || serial > UINT32_MAX)
        return at.track;

    if (!encoder->pool->header.settings.max_size)
        return true;
    uint64_t position = map_get(&encoder->track_positions, serial);
    const struct call_track *track =
        position ? &BUFFER_ITEMS(&encoder->tracks, struct call_track)[position - 1] : NULL;
    return track && track->segment_start_ns < at.time_ns && at.time_ns < track->sequence.time_ns;
}

static void add_flow(struct encoder *encoder, struct track_time from, struct track_time to)
{
    if (from.time_ns < to.time_ns && has_slice_at(encoder, from) && has_slice_at(encoder, to))
        flow_write(&encoder->events, &encoder->sequences[SEQUENCE_OF_WORK],
                   track_uuid(encoder, TRACK_OF_PROCESS, 0) + encoder->progress.flow_count++, from,
                   to);
}

void encode_link(struct encoder *encoder, const struct link_record *link)
{
    add_flow(encoder, moment_of(encoder, link->from), moment_of(encoder, link->to));
}

static void describe_track(struct encoder *encoder, uint64_t uuid, uint64_t parent,
                           const char *title, name_id given_name)
{
    char name[TRACK_NAME_MAX];
    snprintf(name, sizeof name, "%s%s%.100s", title, given_name ? ": " : "",
             given_name ? names_text(given_name) : "");
    track_describe_child(&encoder->events, uuid, parent, name, MERGE_NEVER);
}

static uint64_t device_track(struct encoder *encoder, const struct stream_tag *tag)
{
    struct device_track *device = &encoder->timeline.devices[tag->device];
    uint64_t uuid = track_uuid(encoder, TRACK_OF_DEVICE, tag->device);
    if (!device->is_described || (tag->device_name && device->name != tag->device_name)) {
        char title[32];
        snprintf(title, sizeof title, "GPU %d", tag->device);
        describe_track(encoder, uuid, track_uuid(encoder, TRACK_OF_PROCESS, 0), title,
                       tag->device_name);
        *device = (struct device_track){true, tag->device_name};
    }
    return uuid;
}

static uint64_t track_for(struct encoder *encoder, const struct work_record *work,
                          uint64_t start_ns, uint64_t end_ns)
{
    const struct stream_tag *tag = &work->stream;
    uint64_t device = device_track(encoder, tag);
    if (tag->kind == STREAM_WHOLE_DEVICE)
        return device;
    struct stream_track *stream = &encoder->timeline.streams[tag->position];
    encoder->timeline.places_used =
        (uint32_t)max_u64(encoder->timeline.places_used, tag->position + 1U);
    if (stream->tag.serial != tag->serial)
        *stream = (struct stream_track){.tag = *tag};
    unsigned lane = work->is_aside ? STREAM_LANES - 1 : 0;
    while (lane + 2 < STREAM_LANES && stream->lane_ends[lane] > start_ns)
        lane++;
    uint64_t uuid = track_uuid(encoder, TRACK_OF_STREAM, tag->serial) + lane;
    if (!stream->lane_ends[lane] || stream->tag.name != tag->name) {
        static const char *const kinds[] = {"", " (legacy default)", " (per-thread default)"};
        char title[TRACK_NAME_MAX / 2];
        snprintf(title, sizeof title, "Stream %" PRIu64 "%s%s", tag->id, kinds[tag->kind],
                 work->is_aside ? " graphs and events" : (lane ? " overlap" : ""));
        describe_track(encoder, uuid, device, title, tag->name);
        stream->tag = *tag;
    }
    stream->lane_ends[lane] = max_u64(stream->lane_ends[lane], end_ns);
    return uuid;
}

static void name_slice(struct event_writer *events, const char *name, const char *category)
{
    event_set_name(events, label_for(events, LABEL_EVENT, name), category);
}

static void describe_kernel(struct event_writer *events, const struct work_record *work)
{
    static const char *const keys[2][3] = {{"gridDimX", "gridDimY", "gridDimZ"},
                                           {"blockDimX", "blockDimY", "blockDimZ"}};
    if (work->name)
        event_set_name(events, demangled_label(events, LABEL_EVENT, work->name), CATEGORY_KERNEL);
    else
        name_slice(events, NAME_OF_UNNAMED, CATEGORY_KERNEL);
    for (size_t i = 0; i < 6 && work->kernel.grid[0]; i++)
        event_add_number(events, keys[i / 3][i % 3], ARG_UNSIGNED,
                         (i < 3 ? work->kernel.grid : work->kernel.block)[i % 3]);
    event_add_number(events, "shared_bytes", ARG_UNSIGNED, work->kernel.shared_bytes);
    if (work->kernel.registers)
        event_add_number(events, "registers", ARG_UNSIGNED, work->kernel.registers);
}

static void describe_copy(struct event_writer *events, const struct work_record *work,
                          uint64_t duration_ns)
{
    const char *direction = copy_direction(work->copy.source, work->copy.target);
    const char *asked = copy_direction(work->copy.asked.source, work->copy.asked.target);
    if (work->kind == WORK_FILL || !direction) {
        name_slice(events, work->kind == WORK_FILL ? NAME_OF_FILLS : "Memcpy",
                   work->kind == WORK_FILL ? CATEGORY_FILL : CATEGORY_COPY);
    } else {
        char name[16];
        int length = snprintf(name, sizeof name, "Memcpy %s", direction);
        event_set_name(events,
                       label_find(events, LABEL_EVENT, direction, 0)
                           ?: label_define(events, LABEL_EVENT, direction, 0, name, (size_t)length),
                       CATEGORY_COPY);
        event_add_word(events, KEY_DIRECTION, direction);
    }
    if (asked && asked != direction)
        event_add_word(events, KEY_CALL_DIRECTION, asked);
    if (work->copy.host_memory)
        event_add_word(events, "host_memory",
                       work->copy.host_memory == HOST_PINNED ? "pinned" : "pageable");
    uint64_t bytes = work->copy.asked.bytes;
    if (bytes == UNKNOWN_BYTES)
        return;
    event_add_number(events, KEY_BYTES, ARG_UNSIGNED, bytes);
    event_add_number(events, "megabytes_per_second", ARG_UNSIGNED,
                     (uint64_t)(1e3 * (double)bytes / (double)duration_ns));
}

static void describe_work(struct event_writer *events, const struct work_record *work,
                          uint64_t duration_ns)
{
    if (work->kind == WORK_KERNEL) {
        describe_kernel(events, work);
    } else if (work->kind == WORK_GRAPH) {
        name_slice(events, NAME_OF_GRAPHS, CATEGORY_GRAPH);
        graph_add_census(events, work->graph);
    } else if (work->kind == WORK_EVENT) {
        name_slice(events, "Event", CATEGORY_EVENT);
        event_add_number(events, "event", ARG_ADDRESS, work->event);
    } else if (work->kind == WORK_GAP) {
        name_slice(events, "Not measured", CATEGORY_GAP);
    } else {
        describe_copy(events, work, duration_ns);
    }
    event_add_number(events, KEY_DEVICE, ARG_UNSIGNED, work->stream.device);
    if (work->stream.kind != STREAM_WHOLE_DEVICE)
        event_add_number(events, KEY_STREAM, ARG_UNSIGNED, work->stream.id);
    if (work->is_exact)
        event_add_number(events, KEY_EXACT, ARG_BOOL, true);
    if (work->is_in_graph)
        event_add_number(events, KEY_IN_GRAPH, ARG_BOOL, true);
    graph_add_launch(events, work->graph);
}

void timeline_forget_tracks(struct timeline *timeline)
{
    memset(timeline->streams, 0, timeline->places_used * sizeof *timeline->streams);
    map_free(&timeline->sampled_threads);
    map_free(&timeline->defined_graphs);
    timeline->shown_communicators.size = timeline->shown_series.size = 0;
    memset(timeline->devices, 0, sizeof timeline->devices);
    memset(timeline->is_range_described, 0, sizeof timeline->is_range_described);
}

// A graph's nodes are inside its own time.
static void tally_work(struct encoder *encoder, const struct work_record *work)
{
    struct tally_key key = {work->kind == WORK_KERNEL ? work->name : 0, TALLY_OF_WORK + work->kind,
                            .device = work->stream.device};
    if (work->kind > WORK_GRAPH || work->is_in_graph)
        return;
    uint64_t ns = max_u64(work->end_ns, work->start_ns) - work->start_ns;
    sums_add(&tallies_row(&encoder->tallies, key)->all, (struct call_sums){1, .total_ns = ns});
    key.stack = work->stack;
    if (key.stack)
        sums_add(&tallies_row(&encoder->tallies, key)->all, (struct call_sums){1, .total_ns = ns});
    encoder->done.timed++;
    encoder->done.device_ns += ns;
}

void encode_work(struct encoder *encoder, const struct work_record *work, uint64_t ticks)
{
    tally_work(encoder, work);
    encode_means_take(encoder, work);
    overdue_settle(&encoder->progress.overdue, work);
    if (!encoder_is_recording(encoder, work->launch.ticks ?: ticks))
        return;
    struct event_writer *events = &encoder->events;
    struct sequence *sequence = encoder_work_sequence(encoder);

    // Two clocks never agree to the nanosecond, and no work starts before its launch. A flow
    // needs a slice with an inside, so even an event lasts a nanosecond.
    struct track_time launch = moment_of(encoder, work->launch);
    uint64_t duration_ns = max_u64(work->end_ns, work->start_ns + 1) - work->start_ns;
    struct track_time start = {.time_ns = max_u64(work->start_ns, launch.time_ns + 1)};
    start.track = track_for(encoder, work, start.time_ns, start.time_ns + duration_ns);
    struct track_time end = {start.track, start.time_ns + duration_ns};

    graph_define(encoder, work->graph);
    stack_define(&encoder->stacks, &events->packets, work->stack);
    event_open_at(events, sequence, EVENT_BEGIN, start);
    describe_work(events, work, duration_ns);
    if (work->stack)
        stack_add_to_event(&encoder->stacks, events, work->stack);
    // These two join the work to its call, whose start lies exactly that long before.
    if (launch.track) {
        event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)work->launch.tid);
        event_add_number(events, KEY_QUEUED, ARG_UNSIGNED, start.time_ns - (launch.time_ns - 1));
    }
    event_close(&encoder->events);
    add_flow(encoder, launch, start);
    add_flow(encoder, moment_of(encoder, work->waiter),
             (struct track_time){end.track, end.time_ns - 1});
    event_open_at(events, sequence, EVENT_END, end);
    event_close(&encoder->events);
}

static name_id callback_name(struct encoder *encoder, const struct callback_record *callback)
{
    struct timeline *timeline = &encoder->timeline;
    uint64_t key = hash_integer(callback->module) ^ callback->offset;
    name_id known = (name_id)map_get(&timeline->callback_names, key);
    if (known)
        return known;
    char name[4096];
    const char *path =
        callback->module
            ? names_text(((const struct binary *)interned_bytes(callback->module))->path)
            : NULL;
    if (!symbols_find(&encoder->stacks.symbols, callback->module, callback->offset, name,
                      sizeof name))
        snprintf(name, sizeof name, "%s%s0x%" PRIx64, path ? basename(path) : "callback at ",
                 path ? "+" : "", callback->offset);
    known = names_add(name);
    map_put(&timeline->callback_names, key, known);
    return known;
}

void encode_callback(struct encoder *encoder, const struct call_track *track,
                     const struct callback_record *callback)
{
    struct event_writer *events = &encoder->events;
    struct track_time queued = moment_of(encoder, callback->queued);
    struct track_time began = {track->uuid, track->sequence.time_ns};
    name_id name = callback_name(encoder, callback);
    event_set_name(events, demangled_label(events, LABEL_EVENT, name), CATEGORY_CALLBACK);
    if (callback->has_status)
        event_add_word(events, "status", api_value_name(api_result_type, callback->status) ?: "?");
    if (queued.track) {
        event_add_number(events, "hStream", ARG_ADDRESS, callback->stream);
        event_add_number(events, KEY_QUEUED, ARG_UNSIGNED,
                         max_u64(began.time_ns, queued.time_ns) - queued.time_ns);
    }
    event_close(&encoder->events);
    add_flow(encoder, queued, began);
}
