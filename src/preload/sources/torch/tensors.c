#include "preload/sources/torch/tensors.h"

#include "preload/ledger/ledger.h"
#include "preload/sources/memory/allocations.h"

// Under the ledger's lock.
static uint64_t reserved_bytes[DEVICE_NONE + 1];

static uint8_t index_of(uint64_t device)
{
    return device_or_none((uint8_t)(device >> 8));
}

// If the cache has grown, that was this thread's last allocation. A cache that was emptied may
// grow again to less than it had, but then a block starts where the new segment does.
static void notice_growth(uint64_t address, uint8_t device, uint64_t reserved)
{
    object_id segment = ledger_find(KIND_device, address);
    site_id site = segment ? ledger_at(segment)->site : 0;
    if (!site && reserved != reserved_bytes[device])
        site = allocations_last_site;
    struct site *sites = ledger.accounts.log->sites;
    if (site && !atomic_load(&sites[site].is_cache) &&
        (segment || sites[site].key.kind == KIND_virtual)) {
        atomic_store(&sites[site].is_cache, true);
        accounts_remark(&ledger.accounts,
                        (struct log_entry){.subject = site, .kind = ENTRY_SITE_CHANGED});
    }
}

void tensors_after_report(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    uint8_t device = index_of(words[4]);
    bool is_made = (int64_t)words[1] > 0;
    stack_id stack = is_made ? observed_stack(observed) : 0;
    ledger_lock();
    object_id live = is_made ? 0 : ledger_find(KIND_tensor, words[0]);
    if (is_made) {
        notice_growth(words[0], device, words[3]);
        ledger_add(
            (struct object){words[0], .bytes = words[1], .kind = KIND_tensor, .device = device},
            stack, NO_CALL);
    } else if (live) {
        ledger_settle(live, ledger_change_of_free(), 0);
    }
    reserved_bytes[device] = words[3];
    allocations_last_site = 0;
    ledger_unlock();
}

void tensors_after_lack(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    struct site_key incident = {observed_stack(observed), NO_CALL, KIND_out_of_memory,
                                .device = index_of(words[3])};
    ledger_lock();
    ledger_report(incident, words[0], 0);
    ledger_unlock();
}
