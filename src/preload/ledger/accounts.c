#include "preload/ledger/accounts.h"

#include "base/os/backing.h"
#include "base/os/clock.h"
#include "preload/writer/writer.h"

#include <string.h>

enum {
    SHARED_SITES = KIND_COUNT * (DEVICE_NONE + 1),
    WAKE_EVERY_ENTRIES = LOG_CAPACITY / 8
};

// The site with this key, or zero and the free place in the map where it belongs.
static site_id find_site(const struct accounts *accounts, const struct site_key *key,
                         uint64_t *place)
{
    *place = hash_text((const char *)key, sizeof *key);
    site_id id;
    while ((id = (site_id)map_get(&accounts->sites, *place)) &&
           memcmp(&accounts->log->sites[id].key, key, sizeof *key) != 0)
        ++*place;
    return id;
}

site_id accounts_site(struct accounts *accounts, struct site_key key)
{
    struct memory_log *log = accounts->log;
    uint64_t place;
    site_id id = find_site(accounts, &key, &place);
    site_id next = atomic_load_explicit(&log->site_count, memory_order_relaxed) + 1;
    if (!id && next >= MAX_SITES - SHARED_SITES) {
        key = (struct site_key){stack_of_overflow(), NO_CALL, key.kind, .device = key.device};
        id = find_site(accounts, &key, &place);
    }
    if (id || next == MAX_SITES || !map_put(&accounts->sites, place, next))
        return id;
    backing_provide(&log->sites[next], sizeof *log->sites);
    log->sites[next].key = key;
    atomic_store(&log->site_count, next);
    return next;
}

static void raise_by(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_release);
}

static void add_to(struct shared_tally *tally, uint64_t bytes)
{
    raise_by(&tally->bytes, bytes);
    raise_by(&tally->count, 1);
}

static bool append(struct memory_log *log, const struct log_entry *entry)
{
    uint64_t added = atomic_load_explicit(&log->added, memory_order_relaxed);
    if (UNLIKELY(added - atomic_load(&log->taken) == LOG_CAPACITY))
        atomic_store(&log->is_folding, true);
    if (UNLIKELY(atomic_load(&log->is_folding)))
        return false;
    if (added < LOG_CAPACITY)
        backing_provide(&log->ring[added], sizeof *entry);
    log->ring[added % LOG_CAPACITY] = *entry;
    raise_by(&log->added, 1);
    if ((added + 1) % WAKE_EVERY_ENTRIES == 0)
        writer_wake();
    return true;
}

static uint64_t next_time_ns(struct accounts *accounts)
{
    if (!accounts->holds_time)
        accounts->time_ns = max_u64(clock_now_ns(), accounts->time_ns + 1);
    return accounts->time_ns;
}

void accounts_hold_time(struct accounts *accounts, bool holds)
{
    if (holds)
        next_time_ns(accounts);
    accounts->holds_time = holds;
}

uint64_t accounts_post(struct accounts *accounts, site_id site, enum change change, uint64_t bytes,
                       uint64_t detail)
{
    struct memory_log *log = accounts->log;
    struct log_entry entry = {next_time_ns(accounts), bytes, detail, site, .kind = (uint8_t)change};
    if (!site)
        return entry.time_ns;
    add_to(&log->sites[site].totals[change], bytes);
    if (!append(log, &entry)) {
        add_to(&log->sites[site].folded[change], bytes);
        raise_by(&log->folded_changes, 1);
    }
    return entry.time_ns;
}

void accounts_remark(struct accounts *accounts, struct log_entry entry)
{
    entry.time_ns = next_time_ns(accounts);
    append(accounts->log, &entry);
}
