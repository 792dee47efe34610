// Counter tracks of live bytes, and what the driver's own count holds beyond them.
#include "encode/encoder.h"

#include "base/demangle.h"

#include <inttypes.h>
#include <stdio.h>

#define SAMPLE_PERIOD_NS NS_PER_MS
// The driver hands out memory in pages of 2 MiB, so smaller steps mean nothing.
#define SMALLEST_JUMP ((int64_t)(4 * MIB))

static void describe(struct encoder *encoder, uint64_t uuid, unsigned device, unsigned which)
{
    const char *what = which == COUNTER_USED          ? "in use, by the driver's count"
                       : which == COUNTER_UNEXPLAINED ? "in use without an allocation"
                                                      : kind_name(which);
    char name[96];
    if (device == DEVICE_NONE)
        snprintf(name, sizeof name, "Host memory: %s", what);
    else
        snprintf(name, sizeof name, "GPU %u memory: %s", device, what);
    track_describe_counter(&encoder->events, uuid, track_uuid(encoder, TRACK_OF_PROCESS, 0), name);
}

static void show(struct encoder *encoder, unsigned device, unsigned which)
{
    struct counter *counter = &encoder->memory.devices[device].counters[which];
    uint64_t uuid = track_uuid(encoder, TRACK_OF_COUNTER, device * COUNTERS_PER_DEVICE + which);
    if (!counter->is_described)
        describe(encoder, uuid, device, which);
    struct sequence *sequence = &encoder->sequences[SEQUENCE_OF_COUNTERS];
    if (counter->high > counter->value && counter->high > counter->shown)
        counter_write(&encoder->events, sequence, (struct track_time){uuid, counter->high_ns},
                      counter->high);
    counter_write(&encoder->events, sequence, (struct track_time){uuid, counter->changed_ns},
                  counter->value);
    counter->shown = counter->value;
    counter->is_described = true;
    counter->is_pending = false;
}

static void set(struct encoder *encoder, unsigned device, unsigned which, int64_t value,
                uint64_t time_ns)
{
    struct counter *counter = &encoder->memory.devices[device].counters[which];
    if (counter->is_described && counter->value == value)
        return;
    if (counter->is_pending && time_ns >= counter->period_start_ns + SAMPLE_PERIOD_NS)
        show(encoder, device, which);
    if (!counter->is_pending)
        counter->period_start_ns = time_ns;
    if (!counter->is_pending || value > counter->high) {
        counter->high = value;
        counter->high_ns = time_ns;
    }
    counter->value = value;
    counter->changed_ns = time_ns;
    counter->is_pending = true;
}

static int64_t add_to_device(struct encoder *encoder, struct site_key site, int64_t bytes)
{
    struct device_view *device = &encoder->memory.devices[site.device];
    if (kind_fills_device(site.kind, site.device))
        device->allocated += bytes;
    device->has_used_pool |= site.kind == KIND_async || site.kind == KIND_graph_memory;
    return device->counters[site.kind].value + bytes;
}

void counters_add(struct encoder *encoder, struct site_key site, int64_t bytes, uint64_t time_ns)
{
    set(encoder, site.device, site.kind, add_to_device(encoder, site, bytes), time_ns);
}

void counters_recall(struct encoder *encoder, struct site_key site, int64_t bytes)
{
    encoder->memory.devices[site.device].counters[site.kind].value =
        add_to_device(encoder, site, bytes);
}

void counters_flush(struct encoder *encoder)
{
    for (unsigned device = 0; device <= DEVICE_NONE; device++)
        for (unsigned which = 0; which < COUNTERS_PER_DEVICE; which++)
            if (encoder->memory.devices[device].counters[which].is_pending)
                show(encoder, device, which);
}

void counters_take_suspect(struct encoder *encoder, const struct log_entry *suspect)
{
    struct device_view *device = &encoder->memory.devices[suspect->device];
    device->suspects[device->suspect_count++ % MAX_SUSPECTS] = *suspect;
}

static void list_suspects(const struct device_view *device, bool is_first, struct buffer *text)
{
    if (is_first)
        buffer_printf(text, "the context, and any other process; ");
    uint64_t listed = min_u64(device->suspect_count, MAX_SUSPECTS);
    for (uint64_t back = 1; back <= listed; back++) {
        const struct log_entry *suspect =
            &device->suspects[(device->suspect_count - back) % MAX_SUSPECTS];
        const struct api_function *function = &api_functions[suspect->call];
        char room[NAME_MAX_LENGTH];
        buffer_printf(text, "%s%s%.200s; ",
                      function->category == API_CATEGORY_launch ? "first launch" : function->name,
                      suspect->subject ? " of " : "",
                      suspect->subject ? demangle(names_text(suspect->subject), room, sizeof room)
                                       : "");
    }
    if (device->suspect_count > listed)
        buffer_printf(text, "%" PRIu64 " earlier loads and first launches; ",
                      device->suspect_count - listed);
    if (device->has_used_pool)
        buffer_printf(text, "what a memory pool keeps; ");
    if (!text->size)
        buffer_printf(text, "no call of this process; ");
}

static void note_jump(struct encoder *encoder, const struct log_entry *reading, int64_t bytes)
{
    struct buffer text = {0};
    list_suspects(&encoder->memory.devices[reading->device],
                  !encoder->memory.usage[reading->device].capacity, &text);
    struct event_writer *events = &encoder->events;
    uint64_t uuid = track_uuid(encoder, TRACK_OF_PROCESS, 2);
    if (!encoder->memory.has_jump_track)
        track_describe_child(events, uuid, track_uuid(encoder, TRACK_OF_PROCESS, 0),
                             "GPU memory: jumps without an allocation", MERGE_NEVER);
    encoder->memory.has_jump_track = true;
    event_open_at(events, &encoder->sequences[SEQUENCE_OF_COUNTERS], EVENT_INSTANT,
                  (struct track_time){uuid, reading->time_ns});
    event_set_name(events, label_for(events, LABEL_EVENT, NOTE_MEMORY_JUMP), NOTE_CATEGORY);
    event_add_number(events, KEY_DEVICE, ARG_UNSIGNED, reading->device);
    event_add_number(events, KEY_BYTES, ARG_SIGNED, (uint64_t)bytes);
    if (!text.failed)
        event_add_text(events, label_for(events, LABEL_KEY, KEY_CAUSE), (const char *)text.data,
                       text.size - strlen("; "));
    event_close(events);
    buffer_free(&text);
}

static void show_usage(struct encoder *encoder, unsigned device, uint64_t time_ns)
{
    const struct device_usage_seen *usage = &encoder->memory.usage[device];
    set(encoder, device, COUNTER_USED, (int64_t)usage->used, time_ns);
    set(encoder, device, COUNTER_UNEXPLAINED, (int64_t)usage->unexplained, time_ns);
    struct nested_packet packet = ledger_packet_open(&encoder->events.packets, LEDGER_READING);
    proto_put_varint(packet.out, READING_TIME, time_ns);
    proto_put_varint(packet.out, READING_DEVICE, device);
    proto_put_varint(packet.out, READING_USED, usage->used);
    proto_put_varint(packet.out, READING_CAPACITY, usage->capacity);
    proto_put_varint(packet.out, READING_UNEXPLAINED, usage->unexplained);
    nested_packet_close(&encoder->events.packets, packet);
}

void counters_take_reading(struct encoder *encoder, const struct log_entry *reading)
{
    struct device_view *device = &encoder->memory.devices[reading->device];
    struct device_usage_seen *usage = &encoder->memory.usage[reading->device];
    // Memory that is shared with another process or device may be in the ledger and not here.
    int64_t unexplained = (int64_t)reading->bytes - device->allocated;
    unexplained = unexplained > 0 ? unexplained : 0;
    int64_t jump = unexplained - (int64_t)usage->unexplained;
    if (jump >= SMALLEST_JUMP || jump <= -SMALLEST_JUMP)
        note_jump(encoder, reading, jump);
    device->has_used_pool = false;
    device->suspect_count = 0;
    struct device_usage_seen now = {reading->bytes, reading->detail, (uint64_t)unexplained};
    if (memcmp(usage, &now, sizeof now) != 0) {
        *usage = now;
        show_usage(encoder, reading->device, reading->time_ns);
    }
}

void counters_restate(struct encoder *encoder, uint64_t time_ns)
{
    for (unsigned device = 0; device <= DEVICE_NONE; device++) {
        for (unsigned which = 0; which < COUNTERS_PER_DEVICE; which++) {
            struct counter *counter = &encoder->memory.devices[device].counters[which];
            int64_t value = counter->value;
            if (!value && !counter->is_described)
                continue;
            *counter = (struct counter){0};
            set(encoder, device, which, value, time_ns);
        }
        if (device != DEVICE_NONE && encoder->memory.usage[device].capacity)
            show_usage(encoder, device, time_ns);
    }
    counters_flush(encoder);
}
