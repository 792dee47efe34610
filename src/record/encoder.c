#include "record/encoder.h"

#include "record/encode_args.h"

#include <sys/utsname.h>
#include <unistd.h>

// Sequence ids: the notice, the notes, two for the timeline, two for memory, and then
// one for each queue.
enum {
    SEQUENCE_ID_SPAN = 2 * QUEUE_COUNT
};

// Ids differ between processes, so that their traces can be joined.
static uint64_t process_seed(void)
{
    struct utsname system = {0};
    uname(&system);
    return hash_integer(hash_text(system.nodename, strlen(system.nodename)) ^
                        hash_integer((uint64_t)getpid()) ^ clock_now_ns());
}

void encoder_start(struct encoder *encoder, enum compression compression)
{
    uint64_t seed = process_seed();
    // Older versions of Perfetto reject the clocks of a sequence whose id has the top bit set.
    uint32_t notice_id = (uint32_t)(seed >> 33) / SEQUENCE_ID_SPAN * SEQUENCE_ID_SPAN + 1;
    encoder->notes.id = notice_id + 1;
    encoder->timeline.work.id = notice_id + 2;
    encoder->timeline.ranges.id = notice_id + 3;
    encoder->memory.counter_sequence.id = notice_id + 4;
    encoder->memory.heap.sequence.id = notice_id + 5;
    encoder->first_uuid = seed >> 2;
    encoder->pid = getpid();
    clock_scale_update(&encoder->clock, clock_read_both());
    packet_writer_start(&encoder->events.packets, compression);
    packet_writer_add_notice(&encoder->events.packets, notice_id, encoder->clock.latest.ns);
}

uint64_t encoder_read_clock(struct encoder *encoder)
{
    clock_scale_update(&encoder->clock, clock_read_both());
    clock_publish_rate(&encoder->clock);
    return encoder->clock.latest.ticks;
}

void encoder_flush(struct encoder *encoder, bool mark_complete)
{
    (mark_complete ? packet_writer_complete : packet_writer_flush)(&encoder->events.packets);
    encoder->calls_in_chunks = encoder->calls;
}

bool encoder_has_output(const struct encoder *encoder)
{
    const struct packet_writer *packets = &encoder->events.packets;
    return packets->output.size || packet_writer_failed(packets);
}

void encoder_close_event(struct encoder *encoder, uint64_t calls)
{
    uint64_t total = atomic_load_explicit(&encoder->calls, memory_order_relaxed) + calls;
    atomic_store_explicit(&encoder->calls, total, memory_order_relaxed);
    event_close(&encoder->events);
    if (encoder->events.packets.packets.size == 0)
        encoder->calls_in_chunks = total;
}

void call_track_start(struct encoder *encoder, struct call_track *track, uint32_t position,
                      const struct queue *queue, struct thread_name name)
{
    track->sequence.id = encoder->memory.heap.sequence.id + 1 + position;
    track->uuid = track_uuid(encoder, TRACK_OF_THREAD, queue->serial);
    track->ranges = (struct thread_ranges){0};
    track->tid = queue->tid;
    track->name = name;
    if (!track->tid)
        return;
    track_describe_thread(&encoder->events, track->uuid, encoder->pid, track->tid,
                          track->name.text);
    sequence_start(&encoder->events, &track->sequence, track->uuid,
                   clock_scale_ns(&encoder->clock, queue->start_ticks));
}

void call_track_rename(struct encoder *encoder, struct call_track *track, struct thread_name name)
{
    if (!track->tid || strcmp(track->name.text, name.text) == 0)
        return;
    track->name = name;
    track_describe_thread(&encoder->events, track->uuid, encoder->pid, track->tid, name.text);
}

// Ends, with no result, the calls above `depth`. The program left them without a return.
static void abandon_calls(struct encoder *encoder, struct call_track *track, unsigned depth,
                          uint64_t time_ns)
{
    for (; track->depth > depth; track->depth--) {
        event_open(&encoder->events, &track->sequence, EVENT_END, time_ns);
        encoder_close_event(encoder, 0);
    }
}

void call_track_end(struct encoder *encoder, struct call_track *track)
{
    abandon_calls(encoder, track, 0, track->sequence.time_ns);
    map_free(&track->sequence.labels);
}

static void encode_begin(struct encoder *encoder, struct call_track *track,
                         const struct record *record, uint64_t time_ns)
{
    // The stack grows down, so a call that is still running has a higher frame than this one.
    unsigned running = (unsigned)min_u64(track->depth, MAX_CALL_DEPTH - 1);
    while (running > 0 && (int32_t)(track->open[running - 1].frame - record->frame) <= 0)
        running--;
    abandon_calls(encoder, track, running, time_ns);
    if (track->depth == 0 && track->sequence.labels.count > LABELS_PER_SEQUENCE)
        sequence_start(&encoder->events, &track->sequence, track->uuid, time_ns);

    track->open[track->depth++] = (struct open_call){record->frame, (uint16_t)record->function,
                                                     record->kind == RECORD_CALLBACK};
    event_open(&encoder->events, &track->sequence, EVENT_BEGIN, time_ns);
    if (record->kind == RECORD_CALLBACK) {
        encode_callback(encoder, track, (const struct callback_record *)record->payload);
        return;
    }
    encode_begin_args(&encoder->events, record);
    encoder_close_event(encoder, 1);
}

static void encode_end(struct encoder *encoder, struct call_track *track,
                       const struct record *record, uint64_t time_ns)
{
    unsigned depth = track->depth;
    while (depth > 0 && track->open[depth - 1].frame != record->frame)
        depth--;
    if (depth == 0)
        return;
    abandon_calls(encoder, track, depth, time_ns);
    stack_id stack = record_stack(record);
    stack_define(&encoder->stacks, &encoder->events.packets, stack);
    event_open(&encoder->events, &track->sequence, EVENT_END, time_ns);
    struct open_call call = track->open[--track->depth];
    if (!call.is_callback)
        encode_end_args(&encoder->events, &api_functions[call.function], record);
    if (stack)
        stack_add_to_event(&encoder->stacks, &encoder->events, stack);
    encoder_close_event(encoder, 0);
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
        encode_work(encoder, (const struct work_record *)record->payload);
        break;
    case RECORD_LINK:
        encode_link(encoder, (const struct link_record *)record->payload);
        break;
    default:
        encode_range(encoder, track, (const struct range_record *)record->payload, time_ns);
    }
}
