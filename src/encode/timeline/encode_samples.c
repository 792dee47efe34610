// The encoder's samples of threads. Each thread has a track for them, apart from that of its calls.
#include "encode/encoder.h"

#include <stdio.h>

enum {
    MOST_REMEMBERED_TRACKS = 4096
};

static uint64_t track_for(struct encoder *encoder, const struct thread_sample *sample)
{
    struct map *described = &encoder->timeline.sampled_threads;
    uint64_t uuid = track_uuid(encoder, TRACK_OF_SAMPLES, (uint32_t)sample->tid);
    if (map_get(described, uuid) == sample->name + UINT64_C(1))
        return uuid;
    if (described->count >= MOST_REMEMBERED_TRACKS)
        map_free(described);
    map_put(described, uuid, sample->name + UINT64_C(1));
    char name[160];
    snprintf(name, sizeof name, "Samples of %.100s %d",
             sample->name ? names_text(sample->name) : "thread", sample->tid);
    track_describe_child(&encoder->events, uuid, track_uuid(encoder, TRACK_OF_PROCESS, 0), name,
                         MERGE_NEVER);
    return uuid;
}

void encode_sample(struct encoder *encoder, const struct thread_sample *sample, uint64_t time_ns)
{
    struct event_writer *events = &encoder->events;
    struct sequence *sequence = encoder_work_sequence(encoder);
    struct track_time at = {track_for(encoder, sample), time_ns};
    stack_define(&encoder->stacks, &events->packets, sample->stack);
    event_open_at(events, sequence, EVENT_INSTANT, at);
    event_set_name(events, label_for(events, LABEL_EVENT, sampled_state_name(sample->state)),
                   CATEGORY_SAMPLE);
    event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)sample->tid);
    if (sample->name)
        event_add_word(events, KEY_THREAD_NAME, names_text(sample->name));
    if (sample->holds_gil)
        event_add_number(events, KEY_HOLDS_GIL, ARG_BOOL, true);
    if (sample->stack)
        stack_add_to_event(&encoder->stacks, events, sample->stack);
    event_close(events);
}
