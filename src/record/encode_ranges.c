// The encoder's NVTX tracks: one under a thread for each domain, and one under the process for
// each range that is open at once.
#include "record/encoder.h"

#include <stdio.h>

static void begin_range(struct encoder *encoder, const struct range_record *range,
                        enum event_type type, struct track_time at)
{
    struct event_writer *events = &encoder->events;
    event_open_at(events, &encoder->timeline.ranges, type, at);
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
    encoder_close_event(encoder, 0);
}

static void end_range(struct encoder *encoder, struct track_time at)
{
    event_open_at(&encoder->events, &encoder->timeline.ranges, EVENT_END, at);
    encoder_close_event(encoder, 0);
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

void encode_range(struct encoder *encoder, struct call_track *track,
                  const struct range_record *range, uint64_t time_ns)
{
    if (range->action == RANGE_STOP) {
        encode_process_range(encoder, range, time_ns);
        return;
    }
    struct thread_ranges *ranges = &track->ranges;
    struct track_time at = {track->uuid + 1 + range->domain, range->earlier_ns ?: time_ns};
    if (!(ranges->described_domains >> range->domain & 1)) {
        char name[128];
        snprintf(name, sizeof name, "NVTX%s%.100s", range->domain_name ? " " : "",
                 range->domain_name ? names_text(range->domain_name) : "");
        track_describe_child(&encoder->events, at.track, track->uuid, name, MERGE_NEVER);
        ranges->described_domains |= 1U << range->domain;
    }
    if (range->action == RANGE_MARK) {
        begin_range(encoder, range, EVENT_INSTANT, at);
        return;
    }
    // Anything open at this depth or below it ends now. More than one means that a pop was dropped.
    uint64_t *open = &ranges->open_levels[range->domain];
    for (uint64_t ending = *open >> range->level; ending; ending &= ending - 1)
        end_range(encoder, at);
    *open &= (UINT64_C(1) << range->level) - 1;
    if (range->action == RANGE_PUSH) {
        begin_range(encoder, range, EVENT_BEGIN, at);
        *open |= UINT64_C(1) << range->level;
    }
}
