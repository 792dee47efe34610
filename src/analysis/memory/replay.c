#include "analysis/memory/replay.h"

#include "support/set.h"

#include <stdlib.h>

// A program that searches for what fits may run out of memory very often.
#define MAX_HOLDER_WORK (UINT64_C(1) << 27)

struct site_change {
    enum change change;
    struct tally amount;
    uint64_t time_ns;
    uint64_t made_ns;
};

static struct tally live_part(const struct tally tallies[CHANGE_COUNT])
{
    struct tally live = tallies[CHANGE_MADE];
    for (size_t change = CHANGE_FREED; change < CHANGE_COUNT; change++)
        live = tally_less(live, tallies[change]);
    return live;
}

static struct tally counted(const struct replayed_site *site, struct tally tally)
{
    return site->is_rest ? (struct tally){tally.bytes, tally.bytes > 0} : tally;
}

struct tally site_live(const struct replayed_site *site)
{
    return counted(site, live_part(site->tallies));
}

struct tally site_at_peak(const struct replay *replay, const struct replayed_site *site)
{
    return site->peak_number == replay->peak_number ? site->at_peak : site_live(site);
}

static bool is_in_view(const struct replay *replay, const struct replayed_site *site)
{
    return !replay->view.has_device || replay->view.device == site->device;
}

static bool define_site(struct replay *replay, struct bytes message)
{
    uint64_t id = proto_find(message, DEFINITION_ID).value;
    uint64_t kind = proto_find(message, SITE_KIND).value;
    uint64_t device = proto_find(message, SITE_DEVICE).value;
    if (id >= MAX_SITES || kind >= KIND_COUNT || device > DEVICE_NONE)
        return false;
    while (replay_site_count(replay) <= id)
        must_push(&replay->sites, sizeof(struct replayed_site));
    struct replayed_site *site = replay_site(replay, id);
    site->is_cache = proto_find(message, SITE_IS_CACHE).value;
    if (site->is_defined)
        return true;
    site->is_defined = true;
    site->kind = (enum memory_kind)kind;
    site->device = (unsigned)device;
    site->stack = proto_find(message, SITE_STACK).value;
    site->first_free = proto_find(message, SITE_FIRST_FREE).value;
    site->allocation = proto_find(message, SITE_ALLOCATION).value;
    site->was_torn_down = proto_find(message, SITE_WAS_TORN_DOWN).value;
    site->is_rest = proto_find(message, SITE_IS_REST).value;
    struct bytes call = proto_find(message, SITE_CALL).bytes;
    if (call.size)
        memcpy(site->call, call.data, min_u64(call.size, sizeof site->call - 1));
    return true;
}

static struct replayed_site *defined_site(const struct replay *replay, uint64_t id)
{
    bool is_defined = id < replay_site_count(replay) && replay_site(replay, id)->is_defined;
    return is_defined ? replay_site(replay, id) : NULL;
}

// Tensors stand for the cache that they lie in.
static void find_holders(struct replay *replay, unsigned device, struct occurrence *out)
{
    out->holder_count = 0;
    replay->holder_work += replay_site_count(replay);
    for (uint32_t id = 0; id < replay_site_count(replay) && replay->holder_work < MAX_HOLDER_WORK;
         id++) {
        const struct replayed_site *site = replay_site(replay, id);
        struct holder holder = {id, site_live(site)};
        bool holds = site->kind == KIND_tensor ||
                     (kind_class(site->kind) == CLASS_MEMORY && !site->is_cache);
        if (site->device != device || !holder.live.bytes)
            continue;
        out->pool_bytes += site->is_cache ? holder.live.bytes : 0;
        out->unsampled_bytes += site->is_rest ? holder.live.bytes : 0;
        if (!holds)
            continue;
        size_t at = out->holder_count;
        out->holder_count += at < MAX_HOLDERS;
        for (; at > 0 && out->holders[at - 1].live.bytes < holder.live.bytes; at--)
            if (at < MAX_HOLDERS)
                out->holders[at] = out->holders[at - 1];
        if (at < MAX_HOLDERS)
            out->holders[at] = holder;
    }
}

static void take_occurrence(struct replay *replay, struct replayed_site *site, uint64_t time_ns,
                            uint64_t bytes, uint64_t address)
{
    struct replayed_pool *pool = &replay->pools[site->device];
    if (site->kind == KIND_pinning) {
        if (pool->pins.count < MAX_PINS && address)
            pool->pins.each[pool->pins.count++] =
                (struct pin){(uint32_t)(site - replay_site(replay, 0)), bytes, address};
        return;
    }
    site->occurrence = site->occurrence ?: must_have(malloc(sizeof *site->occurrence));
    const struct memory_usage *device = &replay->devices[site->device];
    *site->occurrence = (struct occurrence){time_ns,
                                            bytes,
                                            address,
                                            device->allocated + device->unexplained,
                                            device->capacity,
                                            device->unexplained,
                                            .tensor_bytes = pool->tensor_bytes,
                                            .refused_ns = pool->refused_ns};
    if (site->kind != KIND_out_of_memory)
        return;
    find_holders(replay, site->device, site->occurrence);
    if (site->call[0]) {
        pool->refused_ns = time_ns;
    } else {
        site->occurrence->pins = pool->pins;
        pool->pins.count = 0;
    }
}

// The peak that counts is that of the tensors, once there are any.
static void move_level(struct replay *replay, struct level *level, uint64_t bytes, uint64_t time_ns)
{
    level->bytes = bytes;
    if (bytes <= level->peak_bytes)
        return;
    level->peak_bytes = bytes;
    level->peak_ns = time_ns;
    replay->peak_number += level == &replay->tensors || !replay->tensors.peak_bytes;
}

static void apply(struct replay *replay, struct replayed_site *site, struct site_change change)
{
    struct tally before = site_live(site);
    if (site->peak_number != replay->peak_number)
        site->at_peak = before;
    site->peak_number = replay->peak_number;
    tally_add(&site->tallies[change.change], change.amount);
    struct tally after = site_live(site);
    uint64_t step = after.bytes - before.bytes;
    if (replay->tell)
        replay->tell(replay->listener, change.time_ns, change.made_ns,
                     (uint32_t)(site - replay_site(replay, 0)), step);

    const struct memory_view *view = &replay->view;
    if (view_selects(view, change.made_ns - min_u64(change.made_ns, replay->start_ns),
                     change.time_ns - min_u64(change.time_ns, replay->start_ns)))
        tally_add(&site->selected[change.change], change.amount);
    if (kind_fills_device(site->kind, site->device))
        replay->devices[site->device].allocated += step;
    struct level *level = site->kind == KIND_tensor ? &replay->tensors : &replay->allocations;
    if ((site->kind == KIND_tensor || kind_class(site->kind) == CLASS_MEMORY) &&
        site->device != DEVICE_NONE && is_in_view(replay, site))
        move_level(replay, level, level->bytes + step, change.time_ns);

    struct replayed_pool *pool = &replay->pools[site->device];
    if (site->kind == KIND_tensor)
        trend_set(&pool->trend, change.time_ns, pool->tensor_bytes += step, UINT64_MAX);
    pool->peak_bytes = max_u64(pool->peak_bytes, pool->tensor_bytes);
    if (after.count > site->most_count) {
        site->most_count = after.count;
        site->most_count_ns = change.time_ns;
    }
    if (change.change == CHANGE_MADE) {
        site->last_made_ns = change.time_ns;
        if (change.amount.count == 1 && change.amount.bytes > site->longest_bytes) {
            site->longest_bytes = change.amount.bytes;
            site->lengthenings++;
        }
        replay->last_work_ns = max_u64(replay->last_work_ns, change.time_ns);
        replay->devices[site->device].allocated_at_last_work =
            replay->devices[site->device].allocated;
    }
    if (view->wants_trends && kind_class(site->kind) != CLASS_INCIDENT) {
        site->trend = site->trend ?: must_have(calloc(1, sizeof *site->trend));
        trend_set(site->trend, change.time_ns,
                  kind_class(site->kind) == CLASS_HANDLE ? after.count : after.bytes, UINT64_MAX);
    }
}

static bool take_history(struct replay *replay, struct bytes message)
{
    uint64_t time_ns = proto_find(message, HISTORY_START).value;
    for (struct bytes in = proto_find(message, HISTORY_CHANGES).bytes; in.size;) {
        uint64_t subject, delay_ns, bytes, detail;
        if (!proto_take_varint(&in, &subject) || !proto_take_varint(&in, &delay_ns) ||
            !proto_take_varint(&in, &bytes) || !proto_take_varint(&in, &detail))
            return false;
        struct replayed_site *site = defined_site(replay, subject / CHANGE_COUNT);
        if (!site)
            return false;
        time_ns += delay_ns;
        enum change change = subject % CHANGE_COUNT;
        apply(replay, site,
              (struct site_change){
                  change, {bytes, 1}, time_ns, change == CHANGE_MADE ? time_ns : time_ns - detail});
        if (kind_class(site->kind) == CLASS_INCIDENT)
            take_occurrence(replay, site, time_ns, bytes, detail);
    }
    return true;
}

// The order within a sum is lost. Cancelling what came and went keeps it from making a peak.
static bool take_sums(struct replay *replay, struct bytes message)
{
    struct replayed_site *site = defined_site(replay, proto_find(message, SUMS_SITE).value);
    uint64_t time_ns = proto_find(message, SUMS_TIME).value;
    struct bytes in = proto_find(message, SUMS_TALLIES).bytes;
    struct tally sums[CHANGE_COUNT];
    for (size_t change = 0; change < CHANGE_COUNT; change++)
        if (!site || !proto_take_varint(&in, &sums[change].bytes) ||
            !proto_take_varint(&in, &sums[change].count))
            return false;
    for (size_t change = 0; proto_find(message, SUMS_ARE_TOTALS).value && change < CHANGE_COUNT;
         change++)
        sums[change] = tally_less(sums[change], site->tallies[change]);
    struct tally passing =
        tally_less(sums[CHANGE_MADE], tally_less(sums[CHANGE_MADE], sums[CHANGE_FREED]));
    for (size_t change = 0; change < CHANGE_COUNT; change++) {
        struct tally cancelled = change <= CHANGE_FREED ? passing : (struct tally){0};
        struct tally amount = tally_less(sums[change], cancelled);
        if (amount.bytes || amount.count)
            apply(replay, site, (struct site_change){change, amount, time_ns, time_ns});
    }
    tally_add(&site->tallies[CHANGE_MADE], passing);
    tally_add(&site->tallies[CHANGE_FREED], passing);
    if (kind_class(site->kind) == CLASS_INCIDENT && sums[CHANGE_MADE].count)
        take_occurrence(replay, site, time_ns, sums[CHANGE_MADE].bytes / sums[CHANGE_MADE].count,
                        0);
    return true;
}

static bool take_reading(struct replay *replay, struct bytes message)
{
    uint64_t ordinal = proto_find(message, READING_DEVICE).value;
    if (ordinal >= MAX_DEVICES)
        return false;
    struct memory_usage *device = &replay->devices[ordinal];
    *device = (struct memory_usage){device->allocated, device->allocated_at_last_work,
                                    proto_find(message, READING_USED).value,
                                    proto_find(message, READING_CAPACITY).value,
                                    proto_find(message, READING_UNEXPLAINED).value};
    return true;
}

// It comes from a running process's own memory, and so may be torn.
static void take_trend(struct replay *replay, struct bytes message)
{
    struct bytes structure = proto_find(message, TREND_STRUCTURE).bytes;
    uint64_t id = proto_find(message, TREND_SITE).value;
    uint64_t device = proto_find(message, TREND_DEVICE).value;
    struct replayed_site *site = defined_site(replay, id);
    struct trend trend, *place = site ? site->trend
                                 : id ? NULL
                                      : &replay->pools[device % MAX_DEVICES].trend;
    if (!place || structure.size != sizeof trend)
        return;
    memcpy(&trend, structure.data, sizeof trend);
    if (trend.last < TREND_BUCKETS && trend.width_ns >= NS_PER_US)
        *place = trend;
}

static bool take_ledger(struct replay *replay, struct bytes fields)
{
    struct proto_field field;
    switch (proto_next(&fields, &field) ? field.number : 0) {
    case LEDGER_SITE:
        return define_site(replay, field.bytes);
    case LEDGER_HISTORY:
        return take_history(replay, field.bytes);
    case LEDGER_SUMS:
        return take_sums(replay, field.bytes);
    case LEDGER_READING:
        return take_reading(replay, field.bytes);
    case LEDGER_TREND:
        take_trend(replay, field.bytes);
        return true;
    default:
        return true;
    }
}

static void begin(void *state, struct model *model)
{
    struct replay *replay = state;
    replay->start_ns = model->process->start_ns;
    replay->recorded_from_ns = model->process->recorded_from_ns;
}

static bool take_item(void *state, const struct model *model, const struct item *item,
                      const struct decoded *decoded)
{
    (void)model, (void)decoded;
    struct replay *replay = state;
    if (item->kind == ITEM_LEDGER && !take_ledger(replay, item->begin_fields))
        packet_reader_damaged(&item->labels->packets, "its ledger is malformed");
    else if (item->kind == ITEM_NOTE && strcmp(item->name, NOTE_FOLDED_HISTORY) == 0)
        replay->folded_changes += item_attributes(item).count;
    else if (item->kind == ITEM_NOTE && strcmp(item->name, NOTE_LOST_OBJECTS) == 0)
        replay->lost_objects += item_attributes(item).count;
    return true;
}

static void end(void *state, struct model *model)
{
    struct replay *replay = state;
    replay->last_work_ns = max_u64(replay->last_work_ns, model->catalog->last_launch_ns);
}

struct selection replay_select(const struct replay *replay, const struct replayed_site *site)
{
    if (!site->is_defined || !is_in_view(replay, site) || kind_class(site->kind) == CLASS_INCIDENT)
        return (struct selection){0};
    if (replay->view.kind == VIEW_LIVE)
        return (struct selection){.all = counted(site, live_part(site->selected))};
    if (replay->view.kind == VIEW_PEAK)
        return (struct selection){.all = site_at_peak(replay, site)};
    return (struct selection){
        counted(site, tally_less(site->selected[CHANGE_MADE], site->selected[CHANGE_FREED])),
        site->selected[CHANGE_BY_CONTEXT], counted(site, site->selected[CHANGE_BY_EXIT])};
}

static void release(void *state, struct model *model)
{
    (void)model;
    struct replay *replay = state;
    for (size_t id = 0; id < replay_site_count(replay); id++) {
        free(replay_site(replay, id)->trend);
        free(replay_site(replay, id)->occurrence);
    }
    buffer_free(&replay->sites);
    *replay =
        (struct replay){.view = replay->view, .tell = replay->tell, .listener = replay->listener};
}

struct pass replay_pass(struct replay *replay)
{
    return (struct pass){replay, READS_TOTALS, .begin = begin, take_item, .end = end, release};
}
