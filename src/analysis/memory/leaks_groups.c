// Turns one process's sites into rows. Sites differ by return address and device; rows only by
// kind, and by what the stack says in source terms.
#include "analysis/memory/lacks.h"
#include "analysis/memory/pool_growth.h"

#include <stdlib.h>

enum {
    ONE_TIME_COUNT = 2
};

struct member {
    struct leak leak;
    const struct replayed_site *site;
};

static struct process_memory *current(const struct leaks *leaks)
{
    return (struct process_memory *)(leaks->processes.data + leaks->processes.size) - 1;
}

static struct leak describe(struct leaks *leaks, const struct replayed_site *site)
{
    return (struct leak){stacks_resolve(leaks->stacks, site->stack),
                         site->kind,
                         set_add_text(&leaks->stacks->texts, site->call, sizeof site->call),
                         .devices = site->device == DEVICE_NONE ? 0 : UINT64_C(1) << site->device,
                         .is_cache = site->is_cache && site->stack && !current(leaks)->unknown_pool,
                         .is_rest = site->is_rest};
}

static void merge(struct leak *sum, const struct leak *part)
{
    tally_add(&sum->amount.all, part->amount.all);
    tally_add(&sum->amount.by_context, part->amount.by_context);
    tally_add(&sum->amount.by_exit, part->amount.by_exit);
    sum->devices |= part->devices;
    sum->is_kept &= part->is_kept;
    sum->unsampled_bytes += part->unsampled_bytes;
    sum->is_pooled &= part->is_pooled;
    sum->is_cache |= part->is_cache;
    sum->is_growing |= part->is_growing;
}

static bool is_same_row(const struct leak *a, const struct leak *b)
{
    return a->stack == b->stack && a->kind == b->kind;
}

static uint64_t row_key(const struct leak *leak)
{
    return (uintptr_t)leak->stack * KIND_COUNT + leak->kind;
}

static void add_row(struct leaks *leaks, const struct leak *leak)
{
    uint64_t key = row_key(leak);
    uint64_t position = map_get(&leaks->row_positions, key);
    if (position) {
        merge(&BUFFER_ITEMS(&leaks->rows, struct leak)[position - 1], leak);
        return;
    }
    *(struct leak *)must_push(&leaks->rows, sizeof *leak) = *leak;
    must_put(&leaks->row_positions, key, BUFFER_COUNT(&leaks->rows, struct leak));
}

static bool is_kept(const struct leak *leak, struct growth growth, uint64_t count)
{
    const struct owner *owner = &leak->owner;
    bool is_code = leak->kind == KIND_module || leak->kind == KIND_library;
    if (leak->is_cache || (is_code && owner->is_runtime))
        return true;
    if (leak->kind == KIND_tensor || growth.is_steady || !owner->is_library)
        return false;
    bool comes_in_bursts = owner->is_pool || kind_class(leak->kind) == CLASS_HANDLE;
    return count <= ONE_TIME_COUNT || (comes_in_bursts && growth.has_settled);
}

bool leak_is_of_array_pool(const struct leak *leak)
{
    return kind_class(leak->kind) == CLASS_MEMORY &&
           (leak->is_cache || (leak->owner.is_pool && framework_of(leak->stack) &&
                               !after_prefix(leak->owner.name, "libn")));
}

static struct rising *add_rising(struct leaks *leaks, const struct leak *leak, unsigned device,
                                 struct growth growth)
{
    struct rising *rising = MUST_PUSH(&leaks->risings, struct rising);
    *rising = (struct rising){*leak,
                              BUFFER_COUNT(&leaks->processes, struct process_memory) - 1,
                              device,
                              growth,
                              growth.per_second,
                              .most_per_second = growth.per_second};
    return rising;
}

static void add_group(struct leaks *leaks, const struct member *members, size_t count,
                      const uint64_t *unsampled_bytes)
{
    const struct replay *replay = &leaks->replay;
    const struct trend **trends = must_have(calloc(count, sizeof(void *)));
    struct leak leak = members[0].leak;
    struct tensor_line line = {leak.stack, .device = members[0].site->device};
    struct tally made = {0};
    for (size_t i = 0; i < count; i++) {
        const struct replayed_site *site = members[i].site;
        trends[i] = site->trend;
        if (i > 0)
            merge(&leak, &members[i].leak);
        tally_add(&made, site->tallies[CHANGE_MADE]);
        line.unfreed_bytes +=
            tally_less(site->tallies[CHANGE_MADE], site->tallies[CHANGE_FREED]).bytes;
        line.most_count += site->most_count;
        line.most_count_ns = max_u64(line.most_count_ns, site->most_count_ns);
        line.lengthenings = max_u64(line.lengthenings, site->lengthenings);
    }
    line.made_count = made.count;
    struct growth growth =
        trend_judge(trends, count, replay->recorded_from_ns, replay->last_work_ns);
    free(trends);
    if (leak.kind == KIND_tensor) {
        growth.is_steady =
            growth.is_steady && !leak.is_rest && pool_growth_is_real(leaks, &line, &growth);
        leak.unsampled_bytes = leak.is_rest ? 0 : unsampled_bytes[line.device];
    }
    leak.owner = owner_of(leak.stack);
    // A pool's mappings only repeat its physical memory.
    bool repeats = leak.kind == KIND_mapping && leak.owner.is_pool;
    leak.is_growing = growth.is_steady && !leak.is_cache;
    leak.is_kept = repeats || is_kept(&leak, growth, leak.amount.all.count);
    leak.is_pooled = leak.is_kept && leak_is_of_array_pool(&leak);
    if (leak.amount.all.count)
        add_row(leaks, &leak);
    if (leak.is_growing && !repeats)
        add_rising(leaks, &leak, line.device, growth)->block_bytes =
            made.bytes / max_u64(made.count, 1);
}

static void add_unsampled_growth(struct leaks *leaks, size_t first_rising,
                                 const struct replayed_site *rest)
{
    struct growth growth = pool_growth_share(leaks, first_rising, rest);
    if (!growth.is_steady)
        return;
    struct leak leak = describe(leaks, rest);
    uint64_t position = map_get(&leaks->row_positions, row_key(&leak));
    if (position)
        BUFFER_ITEMS(&leaks->rows, struct leak)[position - 1].is_growing = true;
    leak.is_growing = true;
    add_rising(leaks, &leak, rest->device, growth);
}

static int compare_members(const void *a, const void *b)
{
    const struct member *first = a, *second = b;
    if (first->leak.stack != second->leak.stack)
        return (uintptr_t)first->leak.stack < (uintptr_t)second->leak.stack ? -1 : 1;
    return ((int)first->leak.kind - (int)second->leak.kind)
               ?: (int)first->site->device - (int)second->site->device;
}

static bool is_shown(const struct leaks *leaks, const struct replayed_site *site)
{
    const struct replay *replay = &leaks->replay;
    if (site->kind == KIND_tensor && current(leaks)->unknown_pool)
        return false;
    return site->is_defined && (!replay->view.has_device || replay->view.device == site->device);
}

// Only sites that may matter are resolved, since reading debug information is slow.
static void add_groups(struct leaks *leaks, bool has_exited)
{
    const struct replay *replay = &leaks->replay;
    struct buffer gathered = {0};
    uint64_t unsampled_bytes[DEVICE_NONE + 1] = {0};
    BUFFER_FOR_EACH(const struct replayed_site, site, &replay->sites) {
        struct selection amount = replay_select(replay, site);
        if (!is_shown(leaks, site) || !site->trend ||
            (!amount.all.count && !trend_last_floor(site->trend, replay->last_work_ns)))
            continue;
        if (has_exited && replay->view.kind == VIEW_UNFREED)
            amount.by_exit = tally_less(amount.all, amount.by_context);
        struct member *member = must_push(&gathered, sizeof *member);
        *member = (struct member){describe(leaks, site), site};
        member->leak.amount = amount;
        unsampled_bytes[site->device] += site->is_rest ? amount.all.bytes : 0;
    }
    struct member *members = BUFFER_ITEMS(&gathered, struct member);
    size_t count = BUFFER_COUNT(&gathered, struct member);
    if (count)
        qsort(members, count, sizeof *members, compare_members);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_members(&members[first], &members[end]) == 0)
            end++;
        add_group(leaks, members + first, end - first, unsampled_bytes);
    }
    buffer_free(&gathered);
}

static struct leak describe_with_owner(struct leaks *leaks, const struct replayed_site *site,
                                       struct tally amount)
{
    struct leak leak = describe(leaks, site);
    leak.owner = owner_of(leak.stack);
    leak.amount.all = amount;
    return leak;
}

static void add_holder(struct buffer *holders, struct leak holder)
{
    BUFFER_FOR_EACH(struct leak, known, holders) {
        if (is_same_row(known, &holder)) {
            merge(known, &holder);
            return;
        }
    }
    *(struct leak *)must_push(holders, sizeof holder) = holder;
}

static void add_incident(struct leaks *leaks, const struct replayed_site *site)
{
    const struct replay *replay = &leaks->replay;
    struct incident incident = {
        describe_with_owner(leaks, site, (struct tally){0, site->tallies[CHANGE_MADE].count}),
        BUFFER_COUNT(&leaks->processes, struct process_memory) - 1,
        site->device,
        *site->occurrence,
        .first_free = site->first_free ? stacks_resolve(leaks->stacks, site->first_free) : NULL,
        .was_torn_down = site->was_torn_down};
    if (site->allocation && site->allocation < replay_site_count(replay))
        incident.allocation =
            describe_with_owner(leaks, replay_site(replay, site->allocation), (struct tally){0});
    for (size_t i = 0; i < incident.latest.holder_count; i++) {
        struct holder holder = incident.latest.holders[i];
        add_holder(&incident.holders,
                   describe_with_owner(leaks, replay_site(replay, holder.site), holder.live));
    }
    BUFFER_FOR_EACH(struct leak, holder, &incident.holders)
        if (holder->kind == KIND_tensor && !holder->is_rest)
            holder->unsampled_bytes = incident.latest.unsampled_bytes;
    *(struct incident *)must_push(&leaks->incidents, sizeof incident) = incident;
}

static struct device_memory describe_device(struct leaks *leaks, unsigned ordinal,
                                            size_t first_rising)
{
    const struct replay *replay = &leaks->replay;
    struct device_memory device = {ordinal, replay->devices[ordinal], .seconds_until_full = -1};
    struct tally cache = {0};
    bool grows_in_pool = false;
    BUFFER_FOR_EACH(const struct replayed_site, site, &replay->sites) {
        if (site->device != ordinal || current(leaks)->unknown_pool)
            continue;
        uint64_t bytes = replay_select(replay, site).all.bytes;
        if (site->is_cache && site->stack && !device.has_cache) {
            device.has_cache = true;
            device.framework = framework_of(stacks_resolve(leaks->stacks, site->stack));
        }
        device.cache_bytes += site->is_cache ? bytes : 0;
        device.tensor_bytes += site->kind == KIND_tensor ? bytes : 0;
        device.unsampled_bytes += site->is_rest ? bytes : 0;
        // JAX gives its pool back as Python shuts down.
        if (site->is_cache)
            tally_add(&cache, tally_less(site->tallies[CHANGE_MADE], site->tallies[CHANGE_FREED]));
    }
    for (size_t i = first_rising; i < BUFFER_COUNT(&leaks->risings, struct rising); i++) {
        const struct rising *rising = &BUFFER_ITEMS(&leaks->risings, struct rising)[i];
        enum memory_kind kind = rising->leak.kind;
        if (rising->device == ordinal && (kind == KIND_tensor || kind_fills_device(kind, ordinal)))
            device.bytes_per_second += rising->growth.per_second;
        grows_in_pool |= rising->device == ordinal && kind == KIND_tensor;
    }
    uint64_t used = device.usage.allocated_at_last_work + device.usage.unexplained;
    uint64_t room = device.usage.capacity - min_u64(used, device.usage.capacity);
    // JAX takes its pool whole at the start, unless it is told not to, and never goes beyond it.
    if (grows_in_pool && device.framework == FRAMEWORK_JAX && cache.count == 1 &&
        cache.bytes > device.usage.capacity / 100)
        room = 0;
    if (grows_in_pool)
        room += cache.bytes - min_u64(cache.bytes, replay->pools[ordinal].peak_bytes);
    if (device.bytes_per_second > 0 && device.usage.capacity)
        device.seconds_until_full = (double)room / device.bytes_per_second;
    return device;
}

void leaks_group_process(struct leaks *leaks, struct process_memory *process)
{
    struct replay *replay = &leaks->replay;
    size_t first_rising = BUFFER_COUNT(&leaks->risings, struct rising);
    size_t first_incident = BUFFER_COUNT(&leaks->incidents, struct incident);
    process->allocations = replay->allocations;
    process->tensors = process->unknown_pool ? (struct level){0} : replay->tensors;
    add_groups(leaks, process->facts.is_complete);

    uint64_t devices = 0;
    BUFFER_FOR_EACH(const struct replayed_site, site, &replay->sites) {
        if (is_shown(leaks, site) && site->occurrence)
            add_incident(leaks, site);
        if (is_shown(leaks, site) && site->is_rest && site->trend)
            add_unsampled_growth(leaks, first_rising, site);
        if (is_shown(leaks, site) && site->device != DEVICE_NONE)
            devices |= UINT64_C(1) << site->device;
    }
    for (size_t i = first_rising; i < BUFFER_COUNT(&leaks->risings, struct rising); i++) {
        struct rising *rising = &BUFFER_ITEMS(&leaks->risings, struct rising)[i];
        rising->per_step = rising->growth.per_second * process->step_seconds;
    }
    lacks_judge(leaks, first_incident, first_rising);
    for (unsigned ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        if (!(devices >> ordinal & 1))
            continue;
        if (!replay->devices[ordinal].capacity && process_device(&process->facts, ordinal))
            replay->devices[ordinal].capacity =
                process_device(&process->facts, ordinal)->memory_bytes;
        *(struct device_memory *)must_push(&process->devices, sizeof(struct device_memory)) =
            describe_device(leaks, ordinal, first_rising);
    }
}
