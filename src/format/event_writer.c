#include "format/event_writer.h"

void event_writer_free(struct event_writer *writer)
{
    packet_writer_free(&writer->packets);
    buffer_free(&writer->new_labels);
}

// A track descriptor is laid out as an event is: one message in one packet.
static struct buffer *open_track(struct event_writer *writer, uint64_t uuid)
{
    struct buffer *out = &writer->packets.packets;
    writer->packet_start = packet_open(&writer->packets);
    writer->event_start = proto_open(out, PACKET_TRACK_DESCRIPTOR);
    proto_put_varint(out, TRACK_UUID, uuid);
    return out;
}

void track_describe_process(struct event_writer *writer, uint64_t uuid, int pid, const char *name,
                            struct bytes command)
{
    struct buffer *out = open_track(writer, uuid);
    size_t process = proto_open(out, TRACK_PROCESS);
    proto_put_varint(out, PROCESS_PID, (uint64_t)pid);
    proto_put_text(out, PROCESS_NAME, name);
    for (size_t at = 0, length; at < command.size; at += length + 1) {
        length = strnlen((const char *)command.data + at, command.size - at);

        proto_put_bytes(out, PROCESS_CMDLINE, command.data + at, length);
    }
    proto_close(out, process);
    event_close(writer);
}

void track_describe_thread(struct event_writer *writer, uint64_t uuid, int pid, int tid,
                           const char *name)
{
    struct buffer *out = open_track(writer, uuid);
    size_t thread = proto_open(out, TRACK_THREAD);
    proto_put_varint(out, THREAD_PID, (uint64_t)pid);
    proto_put_varint(out, THREAD_TID, (uint64_t)tid);
    proto_put_text(out, THREAD_NAME, name);
    proto_close(out, thread);
    event_close(writer);
}

void track_describe_child(struct event_writer *writer, uint64_t uuid, uint64_t parent,
                          const char *name, enum track_merging merging)
{
    struct buffer *out = open_track(writer, uuid);
    proto_put_varint(out, TRACK_PARENT, parent);
    proto_put_text(out, TRACK_NAME, name);
    proto_put_varint(out, TRACK_MERGING, merging);
    event_close(writer);
}

void track_describe_counter(struct event_writer *writer, uint64_t uuid, uint64_t parent,
                            const char *name)
{
    struct buffer *out = open_track(writer, uuid);
    proto_put_varint(out, TRACK_PARENT, parent);
    proto_put_text(out, TRACK_NAME, name);
    size_t counter = proto_open(out, TRACK_COUNTER);
    proto_put_varint(out, COUNTER_UNIT, UNIT_BYTES);
    proto_close(out, counter);
    event_close(writer);
}

void clock_put(struct buffer *out, uint32_t id, uint64_t time_ns)
{
    size_t clock = proto_open(out, SNAPSHOT_CLOCK);
    proto_put_varint(out, CLOCK_FIELD_ID, id);
    proto_put_varint(out, CLOCK_FIELD_TIMESTAMP, time_ns);
    if (id == TRACE_CLOCK_INCREMENTAL)
        proto_put_varint(out, CLOCK_FIELD_IS_INCREMENTAL, 1);
    proto_close(out, clock);
}

void sequence_start(struct event_writer *writer, struct sequence *sequence, uint64_t track,
                    uint64_t time_ns)
{
    map_free(&sequence->labels);
    sequence->label_count = 0;
    // Perfetto rejects a sequence whose snapshots go back in time.
    sequence->time_ns = max_u64(sequence->time_ns, time_ns);

    struct buffer *out = &writer->packets.packets;
    size_t packet = packet_open(&writer->packets);
    proto_put_varint(out, PACKET_SEQUENCE_ID, sequence->id);
    proto_put_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_CLEARED);
    size_t defaults = proto_open(out, PACKET_DEFAULTS);
    proto_put_varint(out, DEFAULTS_CLOCK_ID, TRACE_CLOCK_INCREMENTAL);
    size_t event_defaults = proto_open(out, DEFAULTS_TRACK_EVENT);
    proto_put_varint(out, EVENT_TRACK, track);
    proto_close(out, event_defaults);
    proto_close(out, defaults);
    size_t snapshot = proto_open(out, PACKET_CLOCK_SNAPSHOT);
    clock_put(out, TRACE_CLOCK_BOOTTIME, sequence->time_ns);
    clock_put(out, TRACE_CLOCK_INCREMENTAL, sequence->time_ns);
    proto_close(out, snapshot);
    packet_close(&writer->packets, packet);
}

void sequence_start_unordered(struct event_writer *writer, struct sequence *sequence)
{
    map_free(&sequence->labels);
    sequence->label_count = 0;
    size_t packet = packet_open(&writer->packets);
    proto_put_varint(&writer->packets.packets, PACKET_SEQUENCE_ID, sequence->id);
    proto_put_varint(&writer->packets.packets, PACKET_SEQUENCE_FLAGS, SEQUENCE_CLEARED);
    packet_close(&writer->packets, packet);
}

static struct buffer *open_event(struct event_writer *writer, struct sequence *sequence,
                                 uint64_t timestamp)
{
    struct buffer *out = &writer->packets.packets;
    writer->sequence = sequence;
    writer->packet_start = packet_open(&writer->packets);
    proto_put_varint(out, PACKET_TIMESTAMP, timestamp);
    proto_put_varint(out, PACKET_SEQUENCE_ID, sequence->id);
    proto_put_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    writer->event_start = proto_open(out, PACKET_TRACK_EVENT);
    return out;
}

void event_open(struct event_writer *writer, struct sequence *sequence, enum event_type type,
                uint64_t time_ns)
{
    uint64_t delta = max_u64(time_ns, sequence->time_ns) - sequence->time_ns;
    sequence->time_ns += delta;
    proto_put_varint(open_event(writer, sequence, delta), EVENT_TYPE, type);
}

void event_open_at(struct event_writer *writer, struct sequence *unordered, enum event_type type,
                   struct track_time at)
{
    struct buffer *out = open_event(writer, unordered, at.time_ns);
    proto_put_varint(out, EVENT_TYPE, type);
    proto_put_varint(out, EVENT_TRACK, at.track);
}

void counter_write(struct event_writer *writer, struct sequence *unordered, struct track_time at,
                   int64_t value)
{
    event_open_at(writer, unordered, EVENT_COUNTER, at);
    proto_put_varint(&writer->packets.packets, EVENT_COUNTER_VALUE, (uint64_t)value);
    event_close(writer);
}

// The newer kind of flow has to be on a slice's own events, before anyone knows how many arrows
// will leave it. This kind can be added to a slice afterwards.
void flow_write(struct event_writer *writer, struct sequence *unordered, uint64_t id,
                struct track_time from, struct track_time to)
{
    for (int is_end = 0; is_end < 2; is_end++) {
        struct track_time at = is_end ? to : from;
        struct buffer *out = open_event(writer, unordered, at.time_ns);
        proto_put_varint(out, EVENT_TRACK, at.track);
        event_set_name(writer, label_for(writer, LABEL_EVENT, "flow"), "flow");
        size_t legacy = proto_open(out, EVENT_LEGACY);
        proto_put_varint(out, LEGACY_PHASE, is_end ? 'f' : 's');
        proto_put_varint(out, LEGACY_ID, id);
        if (is_end)
            proto_put_varint(out, LEGACY_BINDS_TO_ENCLOSING, 1);
        proto_close(out, legacy);
        event_close(writer);
    }
}

void event_close(struct event_writer *writer)
{
    struct buffer *out = &writer->packets.packets;
    proto_close(out, writer->event_start);
    if (writer->new_labels.size) {
        proto_put_bytes(out, PACKET_INTERNED_DATA, writer->new_labels.data,
                        writer->new_labels.size);
        writer->new_labels.size = 0;
    }
    packet_close(&writer->packets, writer->packet_start);
}

uint32_t label_define(struct event_writer *writer, enum label_kind kind, const void *owner,
                      unsigned variant, const char *text, size_t length)
{
    struct map *labels = &writer->sequence->labels;
    uint32_t id = ++writer->sequence->label_count;
    size_t entry = proto_open(&writer->new_labels, kind);
    proto_put_varint(&writer->new_labels, LABEL_ID, id);
    proto_put_bytes(&writer->new_labels, LABEL_TEXT, text, length);
    proto_close(&writer->new_labels, entry);
    if (!map_put(labels, label_key(kind, owner, variant), id) || writer->new_labels.failed)
        writer->packets.packets.failed = true;
    return id;
}

void event_set_name(struct event_writer *writer, uint32_t name, const char *lasting_category)
{
    struct buffer *out = &writer->packets.packets;
    proto_put_varint(out, EVENT_NAME, name);
    proto_put_varint(out, EVENT_CATEGORY, label_for(writer, LABEL_CATEGORY, lasting_category));
}

void event_set_text_name(struct event_writer *writer, const char *text,
                         const char *lasting_category)
{
    struct buffer *out = &writer->packets.packets;
    proto_put_text(out, EVENT_INLINE_NAME, text);
    proto_put_varint(out, EVENT_CATEGORY, label_for(writer, LABEL_CATEGORY, lasting_category));
}

// Most of a trace passes through here, so it reserves once for the whole argument.
void event_add(struct event_writer *writer, uint32_t key, enum arg_type type, uint64_t value)
{
    struct buffer *out = &writer->packets.packets;
    uint8_t *start = buffer_reserve(out, 3 * (size_t)FIELD_HEAD_MAX);
    if (!start)
        return;
    uint8_t *body = proto_raw_field(start, EVENT_ARG, WIRE_BYTES, 0);
    uint8_t *end = proto_raw_field(body, ARG_NAME, WIRE_VARINT, key);
    end = proto_raw_field(end, type, type == ARG_DOUBLE ? WIRE_FIXED64 : WIRE_VARINT, value);
    body[-1] = (uint8_t)(end - body);
    out->size += (size_t)(end - start);
}

void event_add_text(struct event_writer *writer, uint32_t key, const char *text, size_t length)
{
    struct buffer *out = &writer->packets.packets;
    size_t arg = proto_open(out, EVENT_ARG);
    proto_put_varint(out, ARG_NAME, key);
    proto_put_bytes(out, ARG_TEXT, text, length);
    proto_close(out, arg);
}
