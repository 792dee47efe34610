// The ledger as Perfetto's heap profile, whose "Unreleased" flame graph then shows the leaks.
#include "encode/encoder.h"

#include <stdio.h>

#define FIRST_PERIOD_NS NS_PER_SECOND
#define LONGEST_PERIOD_NS (60 * NS_PER_SECOND)
// Ids of things that the arena does not hold.
#define ID_OF_NO_BINARY (UINT64_C(1) << 32)
#define ID_OF_SITE(site) (ID_OF_NO_BINARY + (site))

enum {
    INTERNED_FUNCTION = 5,
    INTERNED_FRAME = 6,
    INTERNED_CALLSTACK = 7,
    INTERNED_BUILD_ID = 16,
    INTERNED_PATH = 17,
    INTERNED_MAPPING = 19,
    MAPPING_BUILD_ID = 2,
    MAPPING_PATH = 7,
    PROFILE_FRAME_FUNCTION = 2,
    PROFILE_FRAME_MAPPING = 3,
    PROFILE_FRAME_OFFSET = 4,
    CALLSTACK_FRAME = 2,

    PROFILE_INDEX = 7,
    DUMP_SAMPLE = 2,
    DUMP_HEAP = 11,
    SAMPLE_CALLSTACK = 1,
    SAMPLE_ALLOCATED = 2,
    SAMPLE_FREED = 3,
    SAMPLE_ALLOCATIONS = 5,
    SAMPLE_FREES = 6,
    SAMPLES_PER_PACKET = 8192
};

static const char *const heaps[] = {"device memory", "pinned host memory", "tensors"};

// NULL for what is in none.
static const char *heap_of(struct site_key site)
{
    if (kind_class(site.kind) == CLASS_MEMORY)
        return heaps[site.device == DEVICE_NONE];
    return site.kind == KIND_tensor ? heaps[2] : NULL;
}

static struct nested_packet open_on_sequence(struct encoder *encoder, uint32_t field)
{
    struct packet_writer *packets = &encoder->events.packets;
    struct nested_packet packet = {&packets->packets, .start = packet_open(packets)};
    proto_put_varint(packet.out, PACKET_SEQUENCE_ID, encoder->sequences[SEQUENCE_OF_HEAP].id);
    proto_put_varint(packet.out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    proto_put_varint(packet.out, PACKET_TIMESTAMP, encoder->memory.heap.last_ns);
    packet.message = proto_open(packet.out, field);
    return packet;
}

static size_t open_entry(struct buffer *out, uint32_t kind, uint64_t id)
{
    size_t entry = proto_open(out, kind);
    proto_put_varint(out, LABEL_ID, id);
    return entry;
}

static void put_string(struct buffer *out, uint32_t kind, uint64_t id, const void *text,
                       size_t size)
{
    size_t entry = open_entry(out, kind, id);
    proto_put_bytes(out, LABEL_TEXT, text, size);
    proto_close(out, entry);
}

static bool is_new(struct encoder *encoder, uint64_t id)
{
    struct map *defined = &encoder->memory.heap.defined;
    return !map_get(defined, id) && map_put(defined, id, true);
}

static void put_mapping(struct buffer *out, uint64_t id)
{
    const struct binary *binary = id == ID_OF_NO_BINARY ? NULL : interned_bytes((binary_id)id);
    const char *path = binary ? names_text(binary->path) : "";
    // Perfetto puts a slash before each part of a path.
    path += *path == '/';
    put_string(out, INTERNED_PATH, id, path, strlen(path));
    put_string(out, INTERNED_BUILD_ID, id, binary ? binary->build_id : NULL,
               binary ? binary->build_id_size : 0);
    size_t mapping = open_entry(out, INTERNED_MAPPING, id);
    proto_put_varint(out, MAPPING_BUILD_ID, id);
    proto_put_varint(out, MAPPING_PATH, id);
    proto_close(out, mapping);
}

static void define_frame(struct encoder *encoder, uint64_t id, const char *name, struct frame frame)
{
    uint64_t mapping = frame.binary ?: ID_OF_NO_BINARY;
    struct nested_packet packet = open_on_sequence(encoder, PACKET_INTERNED_DATA);
    if (is_new(encoder, mapping))
        put_mapping(packet.out, mapping);
    put_string(packet.out, INTERNED_FUNCTION, id, name, strlen(name));
    size_t entry = open_entry(packet.out, INTERNED_FRAME, id);
    proto_put_varint(packet.out, PROFILE_FRAME_FUNCTION, id);
    proto_put_varint(packet.out, PROFILE_FRAME_MAPPING, mapping);
    proto_put_varint(packet.out, PROFILE_FRAME_OFFSET, frame.binary ? frame.offset : id);
    proto_close(packet.out, entry);
    nested_packet_close(&encoder->events.packets, packet);
}

// Perfetto keeps one running total for each call stack, so each site gets a last frame of its own.
static void define_callstack(struct encoder *encoder, site_id id, struct site_key site)
{
    char name[4096];
    size_t count = 0;
    const frame_id *frames = site.stack ? stack_frames(site.stack, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        if (!is_new(encoder, frames[i]))
            continue;
        frame_describe(&encoder->stacks, frames[i], name, sizeof name);
        define_frame(encoder, frames[i], name, *(const struct frame *)interned_bytes(frames[i]));
    }
    const char *call =
        site.call < API_FUNCTION_COUNT ? api_functions[site.call].name : kind_name(site.kind);
    if (site.device == DEVICE_NONE)
        snprintf(name, sizeof name, "%s", call);
    else
        snprintf(name, sizeof name, "%s (GPU %d)", call, site.device);
    define_frame(encoder, ID_OF_SITE(id), name, (struct frame){0});

    struct nested_packet packet = open_on_sequence(encoder, PACKET_INTERNED_DATA);
    size_t entry = open_entry(packet.out, INTERNED_CALLSTACK, id);
    while (count > 0)
        proto_put_varint(packet.out, CALLSTACK_FRAME, frames[--count]);
    proto_put_varint(packet.out, CALLSTACK_FRAME, ID_OF_SITE(id));
    proto_close(packet.out, entry);
    nested_packet_close(&encoder->events.packets, packet);
}

// A profile's time must be on the coarse clock. This declares that clock equal to the trace's, and
// always with the same figures, because Perfetto rejects joined traces whose clocks go back.
static void start_sequence(struct encoder *encoder)
{
    sequence_start_unordered(&encoder->events, &encoder->sequences[SEQUENCE_OF_HEAP]);
    struct nested_packet packet = open_on_sequence(encoder, PACKET_CLOCK_SNAPSHOT);
    clock_put(packet.out, TRACE_CLOCK_BOOTTIME, 1);
    clock_put(packet.out, TRACE_CLOCK_COARSE, 1);
    nested_packet_close(&encoder->events.packets, packet);
}

// Only the program's own frees count, so what a teardown released stays unreleased.
static void put_sample(struct buffer *out, site_id id, const struct site_view *view)
{
    size_t sample = proto_open(out, DUMP_SAMPLE);
    proto_put_varint(out, SAMPLE_CALLSTACK, id);
    proto_put_varint(out, SAMPLE_ALLOCATED, view->written[CHANGE_MADE].bytes);
    proto_put_varint(out, SAMPLE_FREED, view->written[CHANGE_FREED].bytes);
    proto_put_varint(out, SAMPLE_ALLOCATIONS, view->written[CHANGE_MADE].count);
    proto_put_varint(out, SAMPLE_FREES, view->written[CHANGE_FREED].count);
    proto_close(out, sample);
}

// Writes one packet of the sites that have changed, and returns the first that did not fit.
static site_id write_dump(struct encoder *encoder, const struct memory_log *log, const char *heap,
                          site_id id)
{
    struct site_view *views = BUFFER_ITEMS(&encoder->memory.sites, struct site_view);
    size_t end = BUFFER_COUNT(&encoder->memory.sites, struct site_view);
    struct nested_packet packet = open_on_sequence(encoder, PACKET_PROFILE);
    proto_put_varint(packet.out, PROFILE_INDEX, encoder->progress.heap_index++);
    size_t dump = proto_open(packet.out, PROFILE_DUMP);
    proto_put_varint(packet.out, DUMP_PID, (uint64_t)encoder->pool->header.pid);
    proto_put_varint(packet.out, DUMP_TIME, encoder->memory.heap.last_ns);
    proto_put_text(packet.out, DUMP_HEAP, heap);
    for (size_t samples = 0; id < end && samples < SAMPLES_PER_PACKET; id++) {
        if (views[id].has_changed && heap_of(log->sites[id].key) == heap) {
            put_sample(packet.out, id, &views[id]);
            views[id].has_changed = false;
            samples++;
        }
    }
    proto_close(packet.out, dump);
    nested_packet_close(&encoder->events.packets, packet);
    return id;
}

void encode_heap_profile(struct encoder *encoder, bool is_last)
{
    const struct memory_log *log = &encoder->pool->memory;
    struct heap_profile *profile = &encoder->memory.heap;
    uint64_t now_ns = encoder->clock.latest.ns;
    profile->last_ns = profile->last_ns ?: now_ns;
    if (!is_last && now_ns < profile->last_ns + (profile->period_ns ?: FIRST_PERIOD_NS))
        return;
    profile->period_ns = min_u64(2 * (profile->period_ns ?: FIRST_PERIOD_NS), LONGEST_PERIOD_NS);
    profile->last_ns = max_u64(now_ns, profile->last_ns + 1);

    struct site_view *views = BUFFER_ITEMS(&encoder->memory.sites, struct site_view);
    size_t end = BUFFER_COUNT(&encoder->memory.sites, struct site_view);
    for (site_id id = 1; id < end; id++) {
        if (!views[id].has_changed || views[id].is_in_profile || !heap_of(log->sites[id].key))
            continue;
        if (!profile->defined.count)
            start_sequence(encoder);
        define_callstack(encoder, id, log->sites[id].key);
        views[id].is_in_profile = true;
    }
    for (size_t heap = 0; heap < COUNT_OF(heaps); heap++) {
        for (site_id id = 1; id < end;) {
            bool is_due = views[id].has_changed && heap_of(log->sites[id].key) == heaps[heap];
            id = is_due ? write_dump(encoder, log, heaps[heap], id) : id + 1;
        }
    }
}
