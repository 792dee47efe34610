// The ledger's end of the memory log: sites, their totals and the ring. It expects the lock.
#pragma once

#include "base/map.h"
#include "pool/memory_log.h"

struct accounts {
    struct memory_log *log;
    struct map sites; // By a hash of the key.
    uint64_t time_ns; // Of the latest entry.
    bool holds_time;
};

// When the table is nearly full, new stacks share one site for each kind and device.
site_id accounts_site(struct accounts *accounts, struct site_key key);
// While it is held, entries share one time. Otherwise no two do.
void accounts_hold_time(struct accounts *accounts, bool holds);
// Adds one object's change to its site's totals, and returns the time.
uint64_t accounts_post(struct accounts *accounts, site_id site, enum change change, uint64_t bytes,
                       uint64_t detail);
// For an entry that changes no total. It is dropped if the ring is full.
void accounts_remark(struct accounts *accounts, struct log_entry entry);
