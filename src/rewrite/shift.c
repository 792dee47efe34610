#include "rewrite/shift.h"

#include "format/memory_schema.h"
#include "support/set.h"

// Linux gives out none as high.
#define FIRST_SPARE_ID (1U << 22)

enum part {
    AS_IS,
    TIME,
    ID,
    PACKET,
    SNAPSHOT,
    CLOCK,
    TRACK,
    PROCESS,
    THREAD,
    PROFILE,
    DUMP,
    LEDGER,
    HISTORY,
    SUMS,
    READING,
    EVENT,
    ARG,
    TIME_ARG,
    ID_ARG
};

static const struct {
    enum part whole;
    uint32_t field;
    enum part part;
} parts[] = {
    {PACKET, PACKET_TIMESTAMP, TIME},
    {PACKET, PACKET_TRACK_EVENT, EVENT},
    {EVENT, EVENT_ARG, ARG},
    {TIME_ARG, ARG_UNSIGNED, TIME},
    {ID_ARG, ARG_UNSIGNED, ID},
    {PACKET, PACKET_CLOCK_SNAPSHOT, SNAPSHOT},
    {SNAPSHOT, SNAPSHOT_CLOCK, CLOCK},
    {CLOCK, CLOCK_FIELD_TIMESTAMP, TIME},
    {PACKET, PACKET_TRACK_DESCRIPTOR, TRACK},
    {TRACK, TRACK_PROCESS, PROCESS},
    {TRACK, TRACK_THREAD, THREAD},
    {PROCESS, PROCESS_PID, ID},
    {THREAD, THREAD_PID, ID},
    {THREAD, THREAD_TID, ID},
    {PACKET, PACKET_PROFILE, PROFILE},
    {PROFILE, PROFILE_DUMP, DUMP},
    {DUMP, DUMP_PID, ID},
    {DUMP, DUMP_TIME, TIME},
    {PACKET, PACKET_LEDGER, LEDGER},
    {LEDGER, LEDGER_HISTORY, HISTORY},
    {LEDGER, LEDGER_SUMS, SUMS},
    {LEDGER, LEDGER_READING, READING},
    {HISTORY, HISTORY_START, TIME},
    {SUMS, SUMS_TIME, TIME},
    {READING, READING_TIME, TIME},
};

struct walk {
    struct shift *shift;
    struct event_reader *reader;
    const struct trace_event *event;
};

static uint64_t own_id(struct shift *shift, uint64_t id)
{
    uint64_t owner = map_get(&shift->owners, id), key = shift->process << 32 | (uint32_t)id;
    if (!owner)
        must_put(&shift->owners, id, shift->process + 1);
    if (!id || !owner || owner == shift->process + 1)
        return id;
    if (!map_get(&shift->new_ids, key))
        must_put(&shift->new_ids, key, FIRST_SPARE_ID + shift->new_ids.count);
    return map_get(&shift->new_ids, key);
}

static enum part part_of(const struct walk *walk, enum part whole, uint32_t field,
                         struct bytes from_field)
{
    enum part part = AS_IS;
    for (size_t i = 0; i < COUNT_OF(parts) && !part; i++)
        part = parts[i].whole == whole && parts[i].field == field ? parts[i].part : AS_IS;
    // A thread's events count from its sequence's clock, which has moved already.
    if (whole == PACKET && part == TIME && walk->event->fields.size &&
        !walk->event->names_its_track)
        return AS_IS;
    struct trace_arg arg;
    if (part != ARG || !event_next_arg(walk->reader, walk->event->sequence, &from_field, &arg))
        return part == ARG ? AS_IS : part;
    return arg.known == IS_THREAD
               ? ID_ARG
               : (arg.known == IS_START || arg.known == IS_TIME ? TIME_ARG : AS_IS);
}

// The table has no cycle, so the depth is at most four.
// NOLINTNEXTLINE(misc-no-recursion)
static void copy(const struct walk *walk, enum part whole, struct bytes message)
{
    struct buffer *out = &walk->shift->packet;
    struct bytes before = message;
    for (struct proto_field field; proto_next(&message, &field); before = message) {
        enum part part = part_of(walk, whole, field.number, before);
        if (part >= PACKET && field.wire == WIRE_BYTES) {
            size_t start = proto_open(out, field.number);
            copy(walk, part, field.bytes);
            proto_close(out, start);
            continue;
        }
        if (part == TIME && field.value)
            field.value += (uint64_t)walk->shift->by_ns;
        else if (part == ID)
            field.value = own_id(walk->shift, field.value);
        proto_put_field(out, &field);
    }
}

void shift_packet(struct shift *shift, struct event_reader *reader, struct bytes packet,
                  const struct trace_event *event)
{
    shift->packet.size = 0;
    copy(&(struct walk){shift, reader, event}, PACKET, packet);
    must_have(shift->packet.failed ? NULL : shift);
    if (event->time_ns && event->fields.size)
        rewriter_saw_time(shift->rewriter, event->time_ns + (uint64_t)shift->by_ns);
    rewriter_put(shift->rewriter, (struct bytes){shift->packet.data, shift->packet.size});
}

void shift_free(struct shift *shift)
{
    map_free(&shift->owners);
    map_free(&shift->new_ids);
    buffer_free(&shift->packet);
}
