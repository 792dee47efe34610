#include "preload/sources/memory/frees.h"

#include "preload/session/session.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/memory/calls.h"
#include "preload/sources/memory/contexts.h"
#include "preload/sources/memory/usage.h"
#include "preload/sources/memory/virtual.h"
#include "preload/unwind/python_frames.h"

enum {
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_DEINITIALIZED = 4
};

static void report(struct observed_call *observed, struct site_key incident)
{
    incident.stack = observed_stack(observed);
    incident.call = observed_function(observed);
    ledger_lock();
    incident.device = incident.allocation
                          ? ledger.accounts.log->sites[incident.allocation].key.device
                          : DEVICE_NONE;
    ledger_report(incident, 0, observed_value(observed, rule_of(observed)->key_at));
    ledger_unlock();
}

// Expects the lock.
static struct site_key explain_absence(enum memory_kind kind, uint64_t key)
{
    object_id other = 0;
    if (kind_class(kind) != CLASS_HANDLE)
        other = ledger_find(KIND_mapping, key) ?: ledger_find(KIND_reservation, key) ?: ledger_find(KIND_device, key);
    if (other)
        return (struct site_key){.kind = KIND_wrong_free, .allocation = ledger_at(other)->site};
    const struct released_object *released = ledger_recall(kind, key);
    if (!released)
        return (struct site_key){.kind = KIND_unknown_free};
    return (struct site_key){.kind = KIND_double_free,
                             .allocation = released->site,
                             .first_free = released->stack,
                             .was_torn_down = released->was_torn_down};
}

static uint64_t key_of(const struct observed_call *observed)
{
    if (rule_of(observed)->key_of)
        return rule_of(observed)->key_of(observed);
    return contexts_qualify_key(rule_of(observed)->kind, observed_value(observed, 0));
}

void frees_before(struct observed_call *observed)
{
    enum memory_kind kind = rule_of(observed)->kind;
    uint64_t key = key_of(observed);
    // Under capture it becomes a node, which frees at each launch.
    observed->is_ignored = !key || (observed->call.function->stream.size && capture_may_be_open() &&
                                    capture_ask_driver(&observed->call));
    if (observed->is_ignored)
        return;
    usage_before_change(observed);
    ledger_lock();
    observed->claim = ledger_claim(ledger_find(kind, key));
    struct site_key incident = observed->claim ? (struct site_key){0} : explain_absence(kind, key);
    ledger_unlock();
    // The driver may accept a second asynchronous free and then crash, so this cannot wait. A
    // handle's value may have been reused by a private route, so there the driver must agree.
    observed->is_reported = incident.kind == KIND_double_free && kind_class(kind) == CLASS_MEMORY;
    if (observed->is_reported)
        report(observed, incident);
}

static bool suits(const struct observed_call *observed, const struct object *object)
{
    // Memory that was imported from a pool is freed like the pool's own.
    bool is_from_pool = object->kind == KIND_ipc && !object->owner;
    return rule_of(observed)->kind_set >> (is_from_pool ? KIND_async : object->kind) & 1 ||
           rule_of(observed)->kind == object->kind;
}

static void release(const struct observed_call *observed, enum change change, stack_id stack)
{
    struct object *object = ledger_at(observed->claim);
    bool is_counted = object->kind == KIND_ipc || observed_function(observed) == API_cuCtxDetach;
    if (rule_of(observed)->kind == KIND_virtual)
        virtual_release(observed->claim, change, stack);
    else if (is_counted && object->holds)
        object->holds--;
    else
        ledger_settle(observed->claim, change, stack);
}

// Expects the lock. A kind of zero means that nothing was wrong.
static struct site_key conclude(const struct observed_call *observed, enum change change,
                                stack_id stack)
{
    const struct object *object = ledger_at(observed->claim);
    struct site_key incident = {.allocation = object->site};
    bool has_rival = !object->is_live || object->claims > 1;
    if (!suits(observed, object))
        incident.kind = KIND_wrong_free;
    else if (!observed->call.succeeded && (has_rival || object->is_released))
        incident.kind = KIND_double_free;
    if (observed->call.succeeded && object->is_live)
        release(observed, change, stack);
    ledger_unclaim(observed->claim);
    return incident;
}

void frees_after(struct observed_call *observed)
{
    if (observed->is_ignored)
        return;
    bool is_driver_down =
        !api_is_dla(observed->call.function) && (observed->result == CUDA_ERROR_DEINITIALIZED ||
                                                 observed->result == CUDA_ERROR_NOT_INITIALIZED);
    bool is_refused = !observed->call.succeeded && !is_driver_down;
    stack_id stack = session_settings()->stacks == STACKS_ALL ? observed_stack(observed) : 0;
    uint64_t key = observed->claim ? 0 : key_of(observed);
    // Numba frees whatever is left through finalizers. An asynchronous free is too quick to ask.
    bool is_finalizer =
        !observed->call.function->stream.size && python_is_running_exit_finalizers();
    enum change change = is_finalizer ? CHANGE_BY_EXIT : ledger_change_of_free();
    struct site_key incident = {0};
    ledger_lock();
    if (observed->claim)
        incident = conclude(observed, change, stack);
    else if (is_refused && !observed->is_reported)
        incident = explain_absence(rule_of(observed)->kind, key);
    ledger_unlock();
    if (incident.kind && (is_refused || observed->call.succeeded))
        report(observed, incident);
    usage_after_change(observed);
}
