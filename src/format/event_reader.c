#include "format/event_reader.h"

#include <stdio.h>

struct label {
    uint32_t offset;
    uint32_t length;
    enum key known;
};

// A trace can have a million streams, so a track takes no more room than its name needs.
struct stored_track {
    int pid, tid;
    uint32_t name_offset, name_length;
};

struct sequence_state {
    uint32_t position;
    uint64_t time_ns;
    uint64_t track;               // Zero if its events name their tracks, and have absolute times.
    struct trace_track described; // That track.
    uint64_t descriptors;         // One more than had been read when it was looked up.
    struct buffer labels;         // Label N is element N - 1.
    struct buffer text;
};

// The parts of a packet that matter here.
struct packet_parts {
    uint64_t sequence_id, flags, timestamp;
    struct bytes event, labels, defaults, snapshot, track;
    struct bytes own; // A message that only cutrace reads, of this type.
    enum event_type own_type;
    const char *problem;
};

static bool cannot_hold(struct event_reader *reader)
{
    return packet_reader_fail(&reader->packets, "cannot be read: out of memory");
}

static bool damaged(struct event_reader *reader, const char *what)
{
    return packet_reader_damaged(&reader->packets, what);
}

static struct sequence_state *sequence_at(const struct event_reader *reader, size_t position)
{
    return &BUFFER_ITEMS(&reader->sequences, struct sequence_state)[position];
}

// The element with this key, which is added if it is new. NULL ends the reading.
static void *element_for(struct event_reader *reader, struct buffer *elements, size_t size,
                         struct map *positions, uint64_t key, size_t limit)
{
    uint64_t position = map_get(positions, key);
    if (position)
        return elements->data + (position - 1) * size;
    if (positions->count >= limit) {
        damaged(reader, "it has more tracks or sequences than the limit");
        return NULL;
    }
    void *element = buffer_push(elements, size);
    if (element && map_put(positions, key, elements->size / size))
        return element;
    cannot_hold(reader);
    return NULL;
}

static const struct stored_track *stored_track(const struct event_reader *reader, uint64_t uuid)
{
    uint64_t position = map_get(&reader->track_positions, uuid);
    return position ? &BUFFER_ITEMS(&reader->tracks, struct stored_track)[position - 1] : NULL;
}

// Returns `track`, or NULL if there is none with that uuid.
static struct trace_track *find_track(const struct event_reader *reader, uint64_t uuid,
                                      struct trace_track *track)
{
    const struct stored_track *stored = stored_track(reader, uuid);
    if (!stored)
        return NULL;
    *track = (struct trace_track){uuid, stored->pid, .tid = stored->tid};
    if (stored->name_length)
        memcpy(track->name, reader->track_names.data + stored->name_offset, stored->name_length);
    return track;
}

static bool take_track(struct event_reader *reader, struct bytes descriptor)
{
    struct stored_track described = {0};
    struct bytes thread = proto_find(descriptor, TRACK_THREAD).bytes;
    struct bytes name = proto_find(descriptor, TRACK_NAME).bytes;
    const struct stored_track *parent =
        stored_track(reader, proto_find(descriptor, TRACK_PARENT).value);
    if (thread.size) {
        described.pid = (int)proto_find(thread, THREAD_PID).value;
        described.tid = (int)proto_find(thread, THREAD_TID).value;
        name = proto_find(thread, THREAD_NAME).bytes;
    } else if (parent) {
        described = *parent;
    } else {
        struct bytes process = proto_find(descriptor, TRACK_PROCESS).bytes;
        described.pid = (int)proto_find(process, PROCESS_PID).value;
    }
    struct stored_track *track =
        element_for(reader, &reader->tracks, sizeof *track, &reader->track_positions,
                    proto_find(descriptor, TRACK_UUID).value, TRACE_MAX_TRACKS);
    if (!track)
        return false;
    struct buffer *names = &reader->track_names;
    described.name_length = (uint32_t)min_u64(name.size, sizeof reader->named_track.name - 1);
    bool fits_in_place = described.name_length <= track->name_length;
    described.name_offset = fits_in_place ? track->name_offset : (uint32_t)names->size;
    if (!fits_in_place &&
        (names->size > TRACE_MAX_LABEL_BYTES || !buffer_push(names, described.name_length)))
        return cannot_hold(reader);
    if (described.name_length)
        memcpy(names->data + described.name_offset, name.data, described.name_length);
    *track = described;
    reader->descriptors++;
    return true;
}

static void clear_labels(struct event_reader *reader, struct sequence_state *sequence)
{
    reader->label_bytes -= sequence->labels.size + sequence->text.size;
    buffer_free(&sequence->labels);
    buffer_free(&sequence->text);
}

static void restart_sequence(struct event_reader *reader, struct sequence_state *sequence,
                             const struct packet_parts *parts)
{
    clear_labels(reader, sequence);
    struct bytes event_defaults = proto_find(parts->defaults, DEFAULTS_TRACK_EVENT).bytes;
    sequence->track = proto_find(event_defaults, EVENT_TRACK).value;
    sequence->descriptors = 0;
    reader->restarts++;
    struct bytes clocks = parts->snapshot;
    for (struct proto_field clock; proto_next(&clocks, &clock);)
        if (proto_find(clock.bytes, CLOCK_FIELD_ID).value == TRACE_CLOCK_BOOTTIME)
            sequence->time_ns = proto_find(clock.bytes, CLOCK_FIELD_TIMESTAMP).value;
}

static bool take_labels(struct event_reader *reader, struct sequence_state *sequence,
                        struct bytes entries)
{
    for (struct proto_field entry; proto_next(&entries, &entry);) {
        if (entry.number > LABEL_KEY && entry.number != LABEL_VALUE)
            continue;
        if (proto_find(entry.bytes, LABEL_ID).value !=
            BUFFER_COUNT(&sequence->labels, struct label) + 1)
            return damaged(reader, "labels are out of order");
        struct bytes text = proto_find(entry.bytes, LABEL_TEXT).bytes;
        struct label label = {(uint32_t)sequence->text.size, .length = (uint32_t)text.size};
        reader->label_bytes += sizeof label + text.size + 1;
        if (reader->label_bytes > TRACE_MAX_LABEL_BYTES)
            return damaged(reader, "its labels are over the limit of 512 MiB");

        buffer_append(&sequence->text, text.data, text.size);
        buffer_append(&sequence->text, "", 1);
        if (entry.number == LABEL_KEY && !sequence->text.failed)
            label.known = key_for_text((const char *)sequence->text.data + label.offset);
        buffer_append(&sequence->labels, &label, sizeof label);
        if (sequence->labels.failed || sequence->text.failed)
            return cannot_hold(reader);
    }
    return entries.size == 0 || damaged(reader, "labels are malformed");
}

static ALWAYS_INLINE struct packet_parts split_packet(struct bytes packet)
{
    struct packet_parts parts = {0};
    for (struct proto_field field; proto_next(&packet, &field);) {
        switch (field.number) {
        case PACKET_TIMESTAMP:
            parts.timestamp = field.value;
            break;
        case PACKET_SEQUENCE_ID:
            parts.sequence_id = field.value;
            break;
        case PACKET_SEQUENCE_FLAGS:
            parts.flags = field.value;
            break;
        case PACKET_TRACK_EVENT:
            parts.event = field.bytes;
            break;
        case PACKET_INTERNED_DATA:
            parts.labels = field.bytes;
            break;
        case PACKET_DEFAULTS:
            parts.defaults = field.bytes;
            break;
        case PACKET_CLOCK_SNAPSHOT:
            parts.snapshot = field.bytes;
            break;
        case PACKET_LEDGER:
        case PACKET_MEANS:
            parts.own = field.bytes;
            parts.own_type = field.number == PACKET_LEDGER ? EVENT_LEDGER : EVENT_MEANS;
            break;
        case PACKET_TRACK_DESCRIPTOR:
            parts.track = field.bytes;
            break;
        case PACKET_ZSTD_CHUNK:
        case PACKET_DEFLATE_CHUNK:
            parts.problem = "a chunk is nested in a chunk";
            break;
        default:
            break;
        }
    }
    parts.problem = packet.size ? "a packet is malformed" : parts.problem;
    return parts;
}

static ALWAYS_INLINE bool take_event(struct event_reader *reader, struct sequence_state *sequence,
                                     uint64_t timestamp, struct bytes fields,
                                     struct trace_event *event)
{
    uint64_t base_ns = sequence->track ? sequence->time_ns : 0, type;
    if (__builtin_add_overflow(base_ns, timestamp, &sequence->time_ns))
        return damaged(reader, "a time is out of range");
    struct bytes rest = fields;
    if (UNLIKELY(!proto_take_expected(&rest, EVENT_TYPE, WIRE_VARINT, &type)))
        type = proto_find(fields, EVENT_TYPE).value;
    *event = (struct trace_event){type <= EVENT_COUNTER ? (enum event_type)type : 0,
                                  sequence->time_ns,
                                  sequence->position,
                                  &sequence->described,
                                  !sequence->track,
                                  fields};
    if (!sequence->track) {
        uint64_t uuid;
        if (!proto_take_expected(&rest, EVENT_TRACK, WIRE_VARINT, &uuid))
            uuid = proto_find(fields, EVENT_TRACK).value;
        event->track = find_track(reader, uuid, &reader->named_track);
    } else if (UNLIKELY(sequence->descriptors <= reader->descriptors) &&
               (event->track = find_track(reader, sequence->track, &sequence->described))) {
        sequence->descriptors = reader->descriptors + 1;
    }
    return event->track || !event->type || event->type == EVENT_COUNTER ||
           damaged(reader, "an event has no track");
}

static ALWAYS_INLINE struct sequence_state *sequence_for(struct event_reader *reader, uint64_t id)
{
    if (LIKELY(id == reader->last_sequence_id && reader->last_sequence))
        return reader->last_sequence;
    struct sequence_state *sequence =
        element_for(reader, &reader->sequences, sizeof *sequence, &reader->sequence_positions, id,
                    TRACE_MAX_SEQUENCES);
    if (sequence)
        sequence->position = (uint32_t)(sequence - sequence_at(reader, 0));
    reader->last_sequence_id = id;
    return reader->last_sequence = sequence;
}

static bool take_any_packet(struct event_reader *reader, struct bytes packet,
                            struct trace_event *event)
{
    struct packet_parts parts = split_packet(packet);
    *event = (struct trace_event){parts.own.size ? parts.own_type : 0, .fields = parts.own};
    if (parts.problem)
        return damaged(reader, parts.problem);
    if (parts.track.size && !take_track(reader, parts.track))
        return false;
    if (parts.own.size || (!parts.sequence_id && !parts.event.size))
        return true;
    struct sequence_state *sequence = sequence_for(reader, parts.sequence_id);
    if (!sequence)
        return false;
    if (parts.flags & SEQUENCE_CLEARED)
        restart_sequence(reader, sequence, &parts);
    if (parts.labels.size && !take_labels(reader, sequence, parts.labels))
        return false;
    *event = (struct trace_event){
        .time_ns = sequence->time_ns, sequence->position, .names_its_track = !sequence->track};
    return !parts.event.size || take_event(reader, sequence, parts.timestamp, parts.event, event);
}

// Nearly every packet is an event and nothing else, with its fields in the writer's order.
static ALWAYS_INLINE bool take_packet(struct event_reader *reader, struct bytes packet,
                                      struct trace_event *event)
{
    struct bytes rest = packet;
    uint64_t timestamp, id, flags, length;
    bool is_usual = proto_take_expected(&rest, PACKET_TIMESTAMP, WIRE_VARINT, &timestamp) &&
                    proto_take_expected(&rest, PACKET_SEQUENCE_ID, WIRE_VARINT, &id) &&
                    proto_take_expected(&rest, PACKET_SEQUENCE_FLAGS, WIRE_VARINT, &flags) &&
                    proto_take_expected(&rest, PACKET_TRACK_EVENT, WIRE_BYTES, &length) && length &&
                    length == rest.size && !(flags & SEQUENCE_CLEARED);
    if (UNLIKELY(!is_usual))
        return take_any_packet(reader, packet, event);
    struct sequence_state *sequence = sequence_for(reader, id);
    return sequence && take_event(reader, sequence, timestamp, rest, event);
}

bool event_reader_next_packet(struct event_reader *reader, struct bytes *packet,
                              struct trace_event *event)
{
    return packet_reader_next(&reader->packets, packet) && take_packet(reader, *packet, event);
}

// Counters only repeat the ledger.
bool event_reader_next(struct event_reader *reader, struct trace_event *event)
{
    for (struct bytes packet; packet_reader_next_unchecked(&reader->packets, &packet) &&
                              take_packet(reader, packet, event);)
        if (event->type && event->type != EVENT_COUNTER)
            return true;
    return false;
}

void event_reader_close(struct event_reader *reader)
{
    packet_reader_close(&reader->packets);
    for (size_t i = 0; i < BUFFER_COUNT(&reader->sequences, struct sequence_state); i++)
        clear_labels(reader, sequence_at(reader, i));
    buffer_free(&reader->sequences);
    buffer_free(&reader->tracks);
    buffer_free(&reader->track_names);
    map_free(&reader->sequence_positions);
    map_free(&reader->track_positions);
}

static ALWAYS_INLINE struct label label_at(struct event_reader *reader, uint32_t position,
                                           uint64_t id, const char **text)
{
    const struct sequence_state *sequence = sequence_at(reader, position);
    if (UNLIKELY(id - 1 >= BUFFER_COUNT(&sequence->labels, struct label))) {
        damaged(reader, "an event uses a label that was never defined");
        *text = "";
        return (struct label){0};
    }
    struct label label = BUFFER_ITEMS(&sequence->labels, struct label)[id - 1];
    *text = (const char *)sequence->text.data + label.offset;
    return label;
}

struct event_title event_title(struct event_reader *reader, uint32_t sequence, struct bytes fields)
{
    struct event_title title = {"", .category = ""};
    struct bytes rest = fields;
    uint64_t type, name, category;
    if (LIKELY(proto_take_expected(&rest, EVENT_TYPE, WIRE_VARINT, &type) &&
               proto_take_expected(&rest, EVENT_NAME, WIRE_VARINT, &name) &&
               proto_take_expected(&rest, EVENT_CATEGORY, WIRE_VARINT, &category))) {
        const char *name_text, *category_text;
        label_at(reader, sequence, name, &name_text);
        label_at(reader, sequence, category, &category_text);
        return (struct event_title){name_text, .category = category_text};
    }
    unsigned found = 0;
    for (struct proto_field field; found < 2 && proto_next(&fields, &field);) {
        if (field.number == EVENT_INLINE_NAME)
            title.inline_name = field.bytes;
        else if (field.number == EVENT_NAME || field.number == EVENT_CATEGORY)
            label_at(reader, sequence, field.value,
                     field.number == EVENT_NAME ? &title.name : &title.category);
        else
            continue;
        found++;
    }
    return title;
}

static void read_arg(struct event_reader *reader, uint32_t sequence, struct bytes message,
                     struct trace_arg *arg)
{
    *arg = (struct trace_arg){.key = "", .type = ARG_TEXT, .text = ""};
    for (struct proto_field field; proto_next(&message, &field);) {
        if (field.number == ARG_NAME) {
            arg->known = label_at(reader, sequence, field.value, &arg->key).known;
        } else if (field.number == ARG_LABEL) {
            arg->type = ARG_LABEL;
            arg->length = label_at(reader, sequence, field.value, &arg->text).length;
        } else if (field.number <= ARG_ADDRESS) {
            arg->type = (enum arg_type)field.number;
            arg->value = field.value;
            arg->text = field.bytes.size ? (const char *)field.bytes.data : "";
            arg->length = field.bytes.size;
        }
    }
    if (message.size)
        damaged(reader, "an argument is malformed");
}

// Nearly every argument is a short key and then a number, and most are of no interest.
size_t event_known_args(struct event_reader *reader, uint32_t sequence, struct bytes *fields,
                        struct trace_arg *args, size_t most)
{
    const struct buffer *labels = &sequence_at(reader, sequence)->labels;
    size_t count = 0, label_count = BUFFER_COUNT(labels, struct label);
    struct bytes rest = *fields;
    for (struct proto_field field; count < most && proto_next(&rest, &field);) {
        if (field.number != EVENT_ARG)
            continue;
        struct bytes in = field.bytes;
        uint64_t tag = 0, key = 0;
        if (LIKELY(proto_take_varint(&in, &tag) && tag == ARG_NAME << 3 &&
                   proto_take_varint(&in, &key) && key - 1 < label_count)) {
            enum key known = BUFFER_ITEMS(labels, struct label)[key - 1].known;
            if (!known)
                continue;
            if (proto_take_varint(&in, &tag) &&
                (tag == ARG_UNSIGNED << 3 || tag == ARG_ADDRESS << 3) &&
                proto_take_varint(&in, &args[count].value) && !in.size) {
                args[count] = (struct trace_arg){"", known, (enum arg_type)(tag >> 3),
                                                 args[count].value, .text = ""};
                count++;
                continue;
            }
        }
        read_arg(reader, sequence, field.bytes, &args[count++]);
    }
    if (count < most && rest.size)
        damaged(reader, "an event is malformed");
    *fields = count < most ? (struct bytes){0} : rest;
    return count;
}

bool event_next_arg(struct event_reader *reader, uint32_t sequence, struct bytes *fields,
                    struct trace_arg *arg)
{
    for (struct proto_field field; proto_next(fields, &field);) {
        if (field.number == EVENT_ARG) {
            read_arg(reader, sequence, field.bytes, arg);
            return true;
        }
    }
    return fields->size > 0 && damaged(reader, "an event is malformed");
}
