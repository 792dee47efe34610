// The encoder's NVTX tracks: one under a thread for each domain, and one under the process for
// each range that is open at once.
#include "encode/encoder.h"

#include <stdio.h>

static void begin_range(struct encoder *encoder, const struct range_record *range,
                        enum event_type type, struct track_time at)
{
    struct event_writer *events = &encoder->events;
    event_open_at(events, &encoder->sequences[SEQUENCE_OF_RANGES], type, at);
    event_set_text_name(events, range->text, CATEGORY_NVTX);
    const struct {
        const char *key;
        name_id name;
    } names[] = {{"domain", range->domain_name}, {KEY_CATEGORY, range->category_name}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].name)
            event_add_text(events, label_for(events, LABEL_KEY, names[i].key),
                           names_text(names[i].name), strlen(names_text(names[i].name)));
    if (range->category && !range->category_name)
        event_add_number(events, KEY_CATEGORY, ARG_UNSIGNED, range->category);
    if (range->payload_type)
        event_add_number(events, "payload", range->payload_type, range->payload);
    event_close(&encoder->events);
}

static void end_range(struct encoder *encoder, struct track_time at)
{
    event_open_at(&encoder->events, &encoder->sequences[SEQUENCE_OF_RANGES], EVENT_END, at);
    event_close(&encoder->events);
}

static void encode_process_range(struct encoder *encoder, const struct range_record *range,
                                 uint64_t time_ns)
{
    struct timeline *timeline = &encoder->timeline;
    struct track_time at = {track_uuid(encoder, TRACK_OF_RANGE, range->level), time_ns};
    if (!timeline->is_range_described[range->level])
        track_describe_child(&encoder->events, at.track, track_uuid(encoder, TRACK_OF_PROCESS, 0),
                             "NVTX ranges", MERGE_BY_NAME);
    timeline->is_range_described[range->level] = true;
    // Any thread may stop a range, and queues are read in no order. So the stop carries the
    // whole range, and a start is never recorded alone.
    begin_range(encoder, range, EVENT_BEGIN, (struct track_time){at.track, range->earlier_ns});
    end_range(encoder, (struct track_time){at.track, max_u64(time_ns, range->earlier_ns)});
}

static uint64_t domain_track(struct encoder *encoder, struct call_track *track,
                             const struct range_record *range)
{
    uint64_t uuid = track->uuid + 1 + range->domain;
    if (!(track->ranges.described_domains >> range->domain & 1)) {
        char name[128];
        snprintf(name, sizeof name, "NVTX%s%.100s", range->domain_name ? " " : "",
                 range->domain_name ? names_text(range->domain_name) : "");
        track_describe_child(&encoder->events, uuid, track->uuid, name, MERGE_NEVER);
        track->ranges.described_domains |= 1U << range->domain;
    }
    return uuid;
}

// A copy of a push's record, whose `ticks` hold its time.
static struct record *push_at(const struct thread_ranges *ranges, size_t offset)
{
    return (struct record *)(ranges->pushes.data + offset);
}

static const struct range_record *range_of(const struct record *record)
{
    return (const struct range_record *)record->payload;
}

static void forget_pushes(struct thread_ranges *ranges, const struct range_record *from)
{
    size_t kept = 0;
    for (size_t at = 0, size; at < ranges->pushes.size; at += size) {
        const struct record *push = push_at(ranges, at);
        size = push->size;
        if (range_of(push)->domain == from->domain && range_of(push)->level >= from->level)
            continue;
        if (kept != at)
            memmove(push_at(ranges, kept), push, size);
        kept += size;
    }
    ranges->pushes.size = kept;
}

static void begin_push(struct encoder *encoder, struct call_track *track,
                       const struct range_record *range, uint64_t time_ns)
{
    begin_range(encoder, range, EVENT_BEGIN,
                (struct track_time){domain_track(encoder, track, range), time_ns});
    track->ranges.open_levels[range->domain] |= UINT64_C(1) << range->level;
}

void encode_range(struct encoder *encoder, struct call_track *track, const struct record *record,
                  uint64_t time_ns)
{
    const struct range_record *range = range_of(record);
    bool is_recording = encoder_is_recording(encoder, record->ticks);
    if (range->action == RANGE_STOP) {
        if (is_recording)
            encode_process_range(encoder, range, time_ns);
        return;
    }
    time_ns = range->earlier_ns ?: time_ns;
    if (range->action == RANGE_MARK) {
        if (is_recording)
            begin_range(encoder, range, EVENT_INSTANT,
                        (struct track_time){domain_track(encoder, track, range), time_ns});
        return;
    }
    // Anything open at this depth or below it ends now. More than one means that a pop was dropped.
    struct thread_ranges *ranges = &track->ranges;
    uint64_t *open = &ranges->open_levels[range->domain];
    for (uint64_t ending = *open >> range->level; ending; ending &= ending - 1)
        end_range(encoder, (struct track_time){domain_track(encoder, track, range), time_ns});
    *open &= (UINT64_C(1) << range->level) - 1;
    forget_pushes(ranges, range);
    if (range->action != RANGE_PUSH || !is_recording)
        return;
    begin_push(encoder, track, range, time_ns);
    buffer_append(&ranges->pushes, record, record->size);
    if (!ranges->pushes.failed)
        push_at(ranges, ranges->pushes.size - record->size)->ticks = time_ns;
}

void ranges_suspend(struct encoder *encoder, struct call_track *track)
{
    for (size_t domain = 0; domain < MAX_DOMAINS; domain++) {
        for (uint64_t open = track->ranges.open_levels[domain]; open; open &= open - 1) {
            event_open_at(&encoder->events, &encoder->sequences[SEQUENCE_OF_RANGES], EVENT_END,
                          (struct track_time){track->uuid + 1 + domain, encoder->clock.latest.ns});
            event_add_number(&encoder->events, KEY_CONTINUES, ARG_BOOL, true);
            event_close(&encoder->events);
        }
    }
}

void ranges_resume(struct encoder *encoder, struct call_track *track)
{
    struct thread_ranges *ranges = &track->ranges;
    *ranges = (struct thread_ranges){.pushes = ranges->pushes};
    for (size_t at = 0; at < ranges->pushes.size; at += push_at(ranges, at)->size)
        begin_push(encoder, track, range_of(push_at(ranges, at)), push_at(ranges, at)->ticks);
}
