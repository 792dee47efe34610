// The ledger of live memory and handles. It is kept by the calling threads, under one lock, so it
// stays exact however far behind the writer is. The lock is never held across a driver call.
//
// The driver may hand an address to another thread before the call that freed it has returned. So
// a call claims its object before it is forwarded, and afterwards settles that very object, never
// whatever has its address by then.
#pragma once

#include "preload/ledger/accounts.h"
#include "preload/ledger/objects.h"

struct released_object {
    uint64_t key;
    site_id site;
    stack_id stack; // Of the free.
    uint8_t kind;
    bool was_torn_down;
};

struct primary_context {
    uint64_t handle;
    int retains;
};

struct ledger {
    uint64_t run_id;
    struct objects objects;
    struct accounts accounts;
    struct released_object *recent;
    struct primary_context primaries[MAX_DEVICES];
    struct map graph_allocations, graph_plans; // See graph_memory.c.
    struct map spans;
};

extern struct ledger ledger;

void ledger_after_fork(void);

// Only while the session has a pool. Everything below expects the lock.
void ledger_lock(void);
// Only once this process has taken the lock before.
bool ledger_try_lock(void);
void ledger_unlock(void);

static inline struct object *ledger_at(object_id id)
{
    return objects_at(&ledger.objects, id);
}

static inline object_id ledger_find(enum memory_kind kind, uint64_t key)
{
    return objects_find(&ledger.objects, kind, key);
}

// Adds an object that the driver has just made, and settles the one that had its key before.
object_id ledger_add(struct object object, stack_id stack, uint16_t call);
// The same for one that the program need not release.
object_id ledger_add_unaccounted(struct object object);
// Does nothing if it is already settled. A context takes its objects along.
void ledger_settle(object_id id, enum change change, stack_id stack);
// Ends one of an object's `holds`, and settles physical memory that nothing holds any longer.
void ledger_let_go(object_id id, enum change change);

// Both take zero.
object_id ledger_claim(object_id id);
void ledger_unclaim(object_id id);

// What a free counts as. Python frees everything as it shuts down, leaked or not.
enum change ledger_change_of_free(void);
// NULL unless this key was released lately.
const struct released_object *ledger_recall(enum memory_kind kind, uint64_t key);
void ledger_report(struct site_key incident, uint64_t bytes, uint64_t address);
