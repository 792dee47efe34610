// What the ledger leaves for the writer thread: exact totals for each place that allocates, and
// a ring of recent changes. One thread at a time adds to it, under the ledger's lock. The writer
// takes no lock, and holds nobody up: changes that find the ring full are folded into sums.
#pragma once

#include "base/arena/frames.h"
#include "base/floors.h"
#include "format/memory_schema.h"

enum {
    LOG_CAPACITY = 1 << 16,
    NO_CALL = UINT16_MAX,
    CALL_OF_REST = NO_CALL - 1, // The site stands for all of a pool that is not followed.
    TRENDED_SITES = 1 << 13
};

// Counted from 1; zero is no site.
typedef uint32_t site_id;

// Compared as bytes, so it has no padding.
struct site_key {
    stack_id stack;
    uint16_t call;
    uint8_t kind;
    uint8_t device;
    // For a bad free: where the object came from, and what had already released it.
    site_id allocation;
    stack_id first_free;
    uint32_t was_torn_down;
};

struct shared_tally {
    _Atomic uint64_t bytes;
    _Atomic uint64_t count;
};

struct site {
    struct site_key key;
    _Atomic bool is_cache; // A framework carves tensors out of what is allocated here.
    struct shared_tally totals[CHANGE_COUNT];
    struct shared_tally folded[CHANGE_COUNT]; // The part of `totals` that never entered the ring.
};

enum entry_kind {
    // Below these are the values of enum change.
    ENTRY_SITE_CHANGED = CHANGE_COUNT,
    ENTRY_READING, // Of the driver's count: `bytes` used, of `detail`.
    ENTRY_SUSPECT, // A call that may take memory unseen. `subject` names its kernel.
};

struct log_entry {
    uint64_t time_ns;
    uint64_t bytes;
    uint64_t detail;  // A release: when the object was made. A bad free: its address.
    uint32_t subject; // A site_id.
    uint16_t call;
    uint8_t kind;
    uint8_t device;
};

struct memory_log {
    _Atomic uint64_t added;
    _Atomic uint64_t folded_changes;
    // There was no memory for them, or their calls were left by a jump.
    _Atomic uint64_t lost_objects;
    _Atomic uint32_t site_count;
    // Once set, nothing enters the ring until the writer has emptied it. So no release in the
    // ring comes before its folded allocation.
    _Atomic bool is_folding;
    _Alignas(64) _Atomic uint64_t taken;
    struct log_entry ring[LOG_CAPACITY];
    struct site sites[MAX_SITES];
    // The writer keeps the last minutes of these for `top`: the first sites, and all the tensors of
    // each device.
    struct trend site_trends[TRENDED_SITES], tensor_trends[MAX_DEVICES];
};

static inline struct tally tally_load(const struct shared_tally *tally)
{
    return (struct tally){atomic_load(&tally->bytes), atomic_load(&tally->count)};
}
