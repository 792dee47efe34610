#include "preload/sources/memory/contexts.h"

#include "preload/driver/driver.h"
#include "preload/sources/memory/allocations.h"
#include "preload/sources/memory/frees.h"
#include "preload/sources/memory/usage.h"

struct context_identity contexts_current(void)
{
    struct context_identity context = {0};
    int device = -1;
    if (DRIVER(cuCtxGetCurrent, &context.handle) == CUDA_SUCCESS && context.handle) {
        DRIVER(cuCtxGetId, context.handle, &context.id);
        DRIVER(cuCtxGetDevice, &device);
    }
    context.device = device_or_none((uint64_t)device);
    return context;
}

static struct object object_for(struct context_identity context)
{
    return (struct object){context.handle, .context_id = context.id, .kind = KIND_context,
                           .device = context.device};
}

object_id contexts_owner(struct context_identity context)
{
    if (!context.handle || context.device == DEVICE_NONE)
        return 0;
    struct primary_context *primary = &ledger.primaries[context.device];
    object_id id = ledger_find(KIND_context, context.handle);
    // What is made in a green context belongs to the device's primary one.
    if (id && ledger_at(id)->is_green) {
        context = (struct context_identity){primary->handle, 0, context.device};
        id = ledger_find(KIND_context, context.handle);
    }
    struct object *known = id ? ledger_at(id) : NULL;
    if (known && (!known->context_id || !context.id || known->context_id == context.id)) {
        known->context_id = known->context_id ?: context.id;
        return id;
    }
    // Old runtimes retain the primary context through an export table, which is not traced.
    primary->handle = primary->handle ?: context.handle;
    return context.handle ? ledger_add_unaccounted(object_for(context)) : 0;
}

uint64_t contexts_qualify_key(enum memory_kind kind, uint64_t key)
{
    if (kind != KIND_texture && kind != KIND_surface)
        return key;
    struct context_identity context = contexts_current();
    ledger_lock();
    object_id owner = contexts_owner(context);
    ledger_unlock();
    return key ? key ^ (uint64_t)owner << 32 : 0;
}

static void add_context(struct observed_call *observed, struct object object)
{
    stack_id stack = observed_stack(observed);
    ledger_lock();
    ledger_add(object, stack, observed_function(observed));
    ledger_unlock();
    usage_after_suspect(observed);
}

// The new context is current.
void contexts_after_create(struct observed_call *observed)
{
    if (!allocations_succeeded(observed, 0))
        return;
    struct context_identity context = contexts_current();
    context.handle = observed_value(observed, 0);
    add_context(observed, object_for(context));
}

void contexts_after_create_green(struct observed_call *observed)
{
    if (allocations_succeeded(observed, 0))
        add_context(observed, (struct object){observed_value(observed, 0), .kind = KIND_context,
                                              .device = device_or_none(observed_value(observed, 2)),
                                              .is_green = true});
}

void contexts_after_attach(struct observed_call *observed)
{
    ledger_lock();
    object_id id =
        observed->call.succeeded ? ledger_find(KIND_context, observed_value(observed, 0)) : 0;
    if (id)
        ledger_at(id)->holds++;
    ledger_unlock();
}

void contexts_after_retain(struct observed_call *observed)
{
    uint8_t device = device_or_none(observed_value(observed, 1));
    if (!allocations_succeeded(observed, 0) || device == DEVICE_NONE)
        return;
    ledger_lock();
    ledger.primaries[device].handle = observed_value(observed, 0);
    bool is_first = ledger.primaries[device].retains++ <= 0;
    ledger_unlock();
    if (is_first)
        usage_suspect(observed_function(observed), 0, device);
}

static object_id claim_primary(uint8_t device)
{
    ledger_lock();
    object_id id = device == DEVICE_NONE
                       ? 0
                       : ledger_claim(ledger_find(KIND_context, ledger.primaries[device].handle));
    ledger_unlock();
    return id;
}

// The driver is asked, because a count of retains would miss those of green contexts and of
// private routes. If another thread has retained it since, the id shows that it is a new one.
static void settle_if_ended(object_id id, bool is_thought_ended, stack_id stack)
{
    ledger_lock();
    struct object context = *ledger_at(id);
    ledger_unlock();
    unsigned flags = 0;
    int is_active = !is_thought_ended;
    uint64_t id_now = 0;
    DRIVER(cuDevicePrimaryCtxGetState, context.device, &flags, &is_active);
    if (is_active && context.context_id)
        DRIVER(cuCtxGetId, context.key, &id_now);
    ledger_lock();
    if (!is_active || (id_now && id_now != context.context_id))
        ledger_settle(id, CHANGE_FREED, stack);
    ledger_unclaim(id);
    ledger_unlock();
}

void contexts_before_ending_primary(struct observed_call *observed)
{
    observed->claim = claim_primary(device_or_none(observed_value(observed, 0)));
}

void contexts_after_ending_primary(struct observed_call *observed)
{
    uint8_t device = device_or_none(observed_value(observed, 0));
    bool is_reset = observed->call.function->base == API_cuDevicePrimaryCtxReset;
    bool is_last = false;
    ledger_lock();
    if (observed->call.succeeded && device != DEVICE_NONE)
        is_last = is_reset || --ledger.primaries[device].retains <= 0;
    if (is_last && is_reset && observed->claim)
        ledger_settle(observed->claim, CHANGE_FREED, observed->stack);
    ledger_unlock();
    if (observed->claim)
        settle_if_ended(observed->claim, is_last, observed->stack);
}

// A green context holds a retain of the primary one, which may be the last.
void contexts_after_destroy_green(struct observed_call *observed)
{
    ledger_lock();
    uint8_t device = observed->claim ? ledger_at(observed->claim)->device : DEVICE_NONE;
    ledger_unlock();
    frees_after(observed);
    object_id primary = claim_primary(device);
    if (primary)
        settle_if_ended(primary, false, observed->stack);
}
