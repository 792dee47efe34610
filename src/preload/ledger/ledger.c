#include "preload/ledger/ledger.h"

#include "base/memory.h"
#include "base/os/shield.h"
#include "preload/ledger/spans.h"
#include "preload/session/session.h"
#include "preload/unwind/python.h"

enum {
    RECENT_COUNT = 1 << 14
};

struct ledger ledger;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void ledger_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void ledger_lock(void)
{
    lock_take(&lock);
    // A forked child has a log of its own, and none of its parent's objects.
    struct memory_log *log = &session_pool()->memory;
    if (UNLIKELY(ledger.run_id != recording.run_id))
        ledger = (struct ledger){.run_id = recording.run_id,
                                 .accounts.log = log,
                                 .recent = memory_zeroed(RECENT_COUNT * sizeof *ledger.recent)};
}

bool ledger_try_lock(void)
{
    shield_raise_briefly();
    bool is_taken = pthread_mutex_trylock(&lock) == 0;
    if (!is_taken)
        shield_lower();
    return is_taken;
}

void ledger_unlock(void)
{
    lock_release(&lock);
}

static uint64_t bytes_of(const struct object *object)
{
    return kind_class(object->kind) == CLASS_HANDLE ? 0 : object->bytes;
}

static bool is_physical(const struct object *object)
{
    return object->kind == KIND_virtual || object->kind == KIND_multicast;
}

static struct released_object *recent_place(enum memory_kind kind, uint64_t key)
{
    return ledger.recent ? &ledger.recent[objects_hash(kind, key) % RECENT_COUNT] : NULL;
}

const struct released_object *ledger_recall(enum memory_kind kind, uint64_t key)
{
    const struct released_object *known = recent_place(kind, key);
    bool is_same =
        known && known->site && objects_hash(known->kind, known->key) == objects_hash(kind, key);
    return is_same ? known : NULL;
}

// Returns the physical memory that it held, if any.
static object_id close_account(object_id id, enum change change, stack_id stack)
{
    struct object *object = ledger_at(id);
    object_id held =
        object->kind == KIND_mapping || object->kind == KIND_retain ? object->owner : 0;
    accounts_post(&ledger.accounts, object->site, change, bytes_of(object), object->made_ns);
    struct released_object *place = recent_place(object->kind, object->key);
    if (place && object->site && object->kind != KIND_tensor)
        *place = (struct released_object){object->key, object->site, stack, object->kind,
                                          change == CHANGE_BY_CONTEXT};
    spans_remove(id);
    objects_hide(&ledger.objects, id);
    object->is_live = false;
    if (!object->claims)
        objects_recycle(&ledger.objects, id);
    return held;
}

void ledger_let_go(object_id id, enum change change)
{
    struct object *object = ledger_at(id);
    if (--object->holds == 0 && object->is_released)
        close_account(id, change, 0);
}

void ledger_settle(object_id id, enum change change, stack_id stack)
{
    if (!ledger_at(id)->is_live)
        return;
    if (ledger_at(id)->kind == KIND_context || ledger_at(id)->kind == KIND_dla_device)
        for (object_id other = 1; other <= ledger.objects.last_used; other++)
            if (ledger_at(other)->is_live && ledger_at(other)->owner == id)
                close_account(other, CHANGE_BY_CONTEXT, stack);
    object_id held = close_account(id, change, stack);
    if (held)
        ledger_let_go(held, change);
}

// The driver has reused this object's key, so its release is still in flight, or was not traced.
static void displace(object_id id)
{
    struct object *object = ledger_at(id);
    if (is_physical(object) && object->holds) {
        object->is_released |= !object->claims;
        objects_hide(&ledger.objects, id);
        return;
    }
    const struct object *owner = object->owner ? ledger_at(object->owner) : NULL;
    bool is_torn_down = !object->claims && owner && owner->kind == KIND_context && owner->claims;
    ledger_settle(id, is_torn_down ? CHANGE_BY_CONTEXT : ledger_change_of_free(), 0);
}

object_id ledger_add_unaccounted(struct object object)
{
    object_id earlier = object.kind == KIND_retain ? 0 : ledger_find(object.kind, object.key);
    if (earlier)
        displace(earlier);
    object_id id = objects_add(&ledger.objects, object);
    if (id)
        spans_add(id);
    else
        atomic_fetch_add(&ledger.accounts.log->lost_objects, 1);
    return id;
}

object_id ledger_add(struct object object, stack_id stack, uint16_t call)
{
    object.site = accounts_site(
        &ledger.accounts, (struct site_key){stack, call, object.kind, .device = object.device});
    object_id id = ledger_add_unaccounted(object);
    if (id && !object.site)
        atomic_fetch_add(&ledger.accounts.log->lost_objects, 1);
    if (id)
        ledger_at(id)->made_ns =
            accounts_post(&ledger.accounts, object.site, CHANGE_MADE, bytes_of(&object), 0);
    return id;
}

object_id ledger_claim(object_id id)
{
    if (id)
        ledger_at(id)->claims++;
    return id;
}

void ledger_unclaim(object_id id)
{
    if (id && --ledger_at(id)->claims == 0 && !ledger_at(id)->is_live)
        objects_recycle(&ledger.objects, id);
}

enum change ledger_change_of_free(void)
{
    return python_is_shutting_down() ? CHANGE_BY_EXIT : CHANGE_FREED;
}

void ledger_report(struct site_key incident, uint64_t bytes, uint64_t address)
{
    accounts_post(&ledger.accounts, accounts_site(&ledger.accounts, incident), CHANGE_MADE, bytes,
                  address);
}
