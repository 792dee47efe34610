#include "encode/encoder.h"

#define HISTORY_PACKET_BYTES (32 * KIB)

static void flush_history(struct encoder *encoder)
{
    struct memory_encoder *memory = &encoder->memory;
    if (!memory->changes.size)
        return;
    struct nested_packet packet = ledger_packet_open(&encoder->events.packets, LEDGER_HISTORY);
    proto_put_varint(packet.out, HISTORY_START, memory->changes_start_ns);
    proto_put_bytes(packet.out, HISTORY_CHANGES, memory->changes.data, memory->changes.size);
    packet.out->failed |= memory->changes.failed;
    nested_packet_close(&encoder->events.packets, packet);
    memory->changes.size = 0;
}

static struct site_view *view_of(struct encoder *encoder, site_id id)
{
    struct buffer *views = &encoder->memory.sites;
    while (BUFFER_COUNT(views, struct site_view) <= id) {
        if (!buffer_push(views, sizeof(struct site_view))) {
            encoder->events.packets.packets.failed = true;
            return NULL;
        }
    }
    return &BUFFER_ITEMS(views, struct site_view)[id];
}

static void write_definition(struct encoder *encoder, const struct memory_log *log, site_id id)
{
    const struct site_key *key = &log->sites[id].key;
    struct site_view *view = view_of(encoder, id);
    bool is_cache = atomic_load(&log->sites[id].is_cache);
    if (!view || (view->is_defined && view->is_defined_as_cache == is_cache))
        return;
    view->is_defined = true;
    view->is_defined_as_cache = is_cache;
    struct packet_writer *packets = &encoder->events.packets;
    stack_define(&encoder->stacks, packets, key->stack);
    stack_define(&encoder->stacks, packets, key->first_free);
    struct nested_packet packet = ledger_packet_open(packets, LEDGER_SITE);
    const uint64_t numbers[] = {[DEFINITION_ID] = id,
                                [SITE_KIND] = key->kind,
                                [SITE_DEVICE] = key->device,
                                [SITE_STACK] = key->stack,
                                [SITE_ALLOCATION] = key->allocation,
                                [SITE_FIRST_FREE] = key->first_free,
                                [SITE_IS_CACHE] = is_cache,
                                [SITE_WAS_TORN_DOWN] = key->was_torn_down,
                                [SITE_IS_REST] = key->call == CALL_OF_REST};
    for (uint32_t field = 1; field < COUNT_OF(numbers); field++)
        if (numbers[field])
            proto_put_varint(packet.out, field, numbers[field]);
    if (key->call < API_FUNCTION_COUNT)
        proto_put_text(packet.out, SITE_CALL, api_functions[key->call].name);
    nested_packet_close(packets, packet);
}

// NULL if memory ran out.
static struct site_view *define_site(struct encoder *encoder, const struct memory_log *log,
                                     site_id id)
{
    if (log->sites[id].key.allocation)
        write_definition(encoder, log, log->sites[id].key.allocation);
    write_definition(encoder, log, id);
    return view_of(encoder, id);
}

static void apply(struct encoder *encoder, const struct site *site, struct site_view *view,
                  enum change change, struct tally amount, uint64_t time_ns)
{
    view->written[change].bytes += amount.bytes;
    view->written[change].count += amount.count;
    view->has_changed = true;
    if (amount.bytes && kind_class(site->key.kind) < CLASS_HANDLE)
        counters_add(encoder, site->key,
                     (int64_t)(change == CHANGE_MADE ? amount.bytes : -amount.bytes), time_ns);
}

static void take_change(struct encoder *encoder, const struct memory_log *log,
                        const struct log_entry *entry)
{
    struct memory_encoder *memory = &encoder->memory;
    struct site_view *view = define_site(encoder, log, entry->subject);
    if (!view)
        return;
    const struct site *site = &log->sites[entry->subject];
    apply(encoder, site, view, entry->kind, (struct tally){entry->bytes, 1}, entry->time_ns);
    trends_take_change(encoder, entry->subject, view, entry->time_ns);
    if (!memory->changes.size)
        memory->changes_start_ns = memory->changes_end_ns = entry->time_ns;
    proto_append_varint(&memory->changes, (uint64_t)entry->subject * CHANGE_COUNT + entry->kind);
    proto_append_varint(&memory->changes, entry->time_ns - memory->changes_end_ns);
    proto_append_varint(&memory->changes, entry->bytes);
    proto_append_varint(&memory->changes, entry->kind == CHANGE_MADE
                                              ? entry->detail
                                              : entry->time_ns - entry->detail);
    memory->changes_end_ns = entry->time_ns;
    if (memory->changes.size >= HISTORY_PACKET_BYTES)
        flush_history(encoder);
}

static void take_entry(struct encoder *encoder, const struct memory_log *log,
                       const struct log_entry *entry)
{
    if (entry->kind < CHANGE_COUNT) {
        take_change(encoder, log, entry);
    } else if (entry->kind == ENTRY_SITE_CHANGED) {
        define_site(encoder, log, entry->subject);
    } else if (entry->kind == ENTRY_SUSPECT) {
        counters_take_suspect(encoder, entry);
    } else {
        flush_history(encoder);
        counters_take_reading(encoder, entry);
    }
}

static void write_sums(struct encoder *encoder, site_id id, const struct tally sums[CHANGE_COUNT],
                       uint64_t time_ns, bool are_totals)
{
    struct nested_packet packet = ledger_packet_open(&encoder->events.packets, LEDGER_SUMS);
    proto_put_varint(packet.out, SUMS_SITE, id);
    proto_put_varint(packet.out, SUMS_TIME, time_ns);
    proto_put_varint(packet.out, SUMS_ARE_TOTALS, are_totals);
    size_t list = proto_open(packet.out, SUMS_TALLIES);
    for (size_t change = 0; change < CHANGE_COUNT; change++) {
        proto_append_varint(packet.out, sums[change].bytes);
        proto_append_varint(packet.out, sums[change].count);
    }
    proto_close(packet.out, list);
    nested_packet_close(&encoder->events.packets, packet);
}

static void take_folds_of(struct encoder *encoder, const struct memory_log *log, site_id id,
                          uint64_t time_ns)
{
    struct site_view *view = define_site(encoder, log, id);
    struct tally sums[CHANGE_COUNT];
    bool has_any = false;
    // Releases are read first, so that they never outnumber allocations.
    for (size_t change = CHANGE_COUNT; view && change-- > 0;) {
        struct tally now = tally_load(&log->sites[id].folded[change]);
        sums[change] = (struct tally){now.bytes - view->folds_seen[change].bytes,
                                      now.count - view->folds_seen[change].count};
        view->folds_seen[change] = now;
        has_any |= sums[change].bytes || sums[change].count;
    }
    for (size_t change = 0; has_any && change < CHANGE_COUNT; change++)
        apply(encoder, &log->sites[id], view, change, sums[change], time_ns);
    if (has_any) {
        trends_take_change(encoder, id, view, time_ns);
        write_sums(encoder, id, sums, time_ns, false);
    }
}

void encode_memory_changes(struct encoder *encoder, uint64_t end)
{
    const struct memory_log *log = &encoder->pool->memory;
    for (uint64_t *at = &encoder->progress.log_position; *at < end; ++*at)
        take_entry(encoder, log, &log->ring[*at % LOG_CAPACITY]);
    flush_history(encoder);
}

void encode_memory_folds(struct encoder *encoder, bool was_folding)
{
    const struct memory_log *log = &encoder->pool->memory;
    struct progress *progress = &encoder->progress;
    uint64_t folds = atomic_load(&log->folded_changes), lost = atomic_load(&log->lost_objects);
    if (was_folding || (folds != progress->folded_changes && !atomic_load(&log->is_folding))) {
        encoder_read_clock(encoder);
        for (site_id id = 1; id <= atomic_load(&log->site_count); id++)
            take_folds_of(encoder, log, id, encoder->clock.latest.ns);
        encode_count(encoder, NOTE_FOLDED_HISTORY, folds - progress->folded_changes);
        progress->folded_changes = folds;
    }
    encode_count(encoder, NOTE_LOST_OBJECTS, lost - progress->lost_objects);
    progress->lost_objects = lost;
}

void encode_memory_totals(struct encoder *encoder, bool of_every_site)
{
    struct memory_encoder *memory = &encoder->memory;
    const struct memory_log *log = &encoder->pool->memory;
    map_free(&memory->heap.defined);
    memory->has_jump_track = false;
    BUFFER_FOR_EACH(struct site_view, view, &memory->sites)
        view->is_defined = view->is_in_profile = view->has_changed = false;
    // The history goes on from the oldest change that is still in the ring.
    uint64_t position = encoder->progress.log_position;
    uint64_t time_ns = position < atomic_load(&log->added)
                           ? log->ring[position % LOG_CAPACITY].time_ns
                           : encoder->clock.latest.ns;
    for (site_id id = 1; id < BUFFER_COUNT(&memory->sites, struct site_view); id++) {
        struct site_view *view = view_of(encoder, id);
        bool holds = memcmp(&view->written[CHANGE_MADE], &view->written[CHANGE_FREED],
                            sizeof(struct tally)) != 0;
        if (!holds && !of_every_site)
            continue;
        view->has_changed = true;
        define_site(encoder, log, id);
        write_sums(encoder, id, view->written, time_ns, true);
    }
    counters_restate(encoder, time_ns);
}

void encode_memory_recall(struct encoder *encoder)
{
    const struct memory_log *log = &encoder->pool->memory;
    site_id count = (site_id)min_u64(atomic_load(&log->site_count), MAX_SITES - 1);
    if (!view_of(encoder, count))
        return;
    for (site_id id = 1; id <= count; id++) {
        for (size_t change = 0; change < CHANGE_COUNT; change++) {
            view_of(encoder, id)->written[change] = tally_load(&log->sites[id].totals[change]);
            view_of(encoder, id)->folds_seen[change] = tally_load(&log->sites[id].folded[change]);
        }
    }
    for (uint64_t at = encoder->progress.log_position; at < atomic_load(&log->added); at++) {
        const struct log_entry *entry = &log->ring[at % LOG_CAPACITY];
        if (entry->kind < CHANGE_COUNT && entry->subject <= count) {
            view_of(encoder, entry->subject)->written[entry->kind].bytes -= entry->bytes;
            view_of(encoder, entry->subject)->written[entry->kind].count--;
        }
    }
    for (site_id id = 1; id <= count; id++) {
        uint64_t live = site_view_live_bytes(view_of(encoder, id));
        if (live && kind_class(log->sites[id].key.kind) < CLASS_HANDLE)
            counters_recall(encoder, log->sites[id].key, (int64_t)live);
    }
}
