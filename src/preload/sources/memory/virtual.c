#include "preload/sources/memory/virtual.h"

#include "preload/sources/memory/allocations.h"
#include "preload/sources/memory/contexts.h"
#include "preload/sources/memory/usage.h"

static void add_physical(struct observed_call *observed, uint64_t bytes, uint8_t device)
{
    stack_id stack = observed_stack(observed);
    ledger_lock();
    object_id id = ledger_add((struct object){observed_value(observed, 0), .bytes = bytes,
                                              .kind = KIND_virtual, .device = device},
                              stack, observed_function(observed));
    allocations_last_site = id ? ledger_at(id)->site : 0;
    ledger_unlock();
}

void virtual_after_create(struct observed_call *observed)
{
    if (observed->call.succeeded)
        add_physical(observed, observed_value(observed, 1), allocations_location(observed, 2));
    usage_after_change(observed);
    allocations_succeeded(observed, observed_value(observed, 1));
}

// Expects the lock.
static void add_holder(const struct observed_call *observed, struct object holder,
                       object_id physical)
{
    if (physical)
        ledger_at(physical)->holds++;
    holder.owner = physical;
    holder.device = physical ? ledger_at(physical)->device : DEVICE_NONE;
    ledger_add(holder, observed->stack, observed_function(observed));
}

// Its size shows only once it is mapped.
void virtual_after_import(struct observed_call *observed)
{
    if (observed->call.succeeded)
        add_physical(observed, 0, contexts_current().device);
    usage_after_change(observed);
}

static void learn_size(struct object *physical, uint64_t bytes)
{
    accounts_post(&ledger.accounts, physical->site, CHANGE_FREED, 0, physical->made_ns);
    physical->made_ns = accounts_post(&ledger.accounts, physical->site, CHANGE_MADE, bytes, 0);
    physical->bytes = bytes;
}

void virtual_after_map(struct observed_call *observed)
{
    uint64_t bytes = observed_value(observed, 1);
    if (observed->call.succeeded) {
        observed_stack(observed);
        ledger_lock();
        object_id physical = ledger_find(KIND_virtual, observed_value(observed, 3));
        if (physical && ledger_at(physical)->kind == KIND_virtual && !ledger_at(physical)->bytes)
            learn_size(ledger_at(physical), observed_value(observed, 2) + bytes);
        add_holder(
            observed,
            (struct object){observed_value(observed, 0), .bytes = bytes, .kind = KIND_mapping},
            physical);
        ledger_unlock();
    }
    usage_after_change(observed);
    allocations_succeeded(observed, bytes);
}

// The range is the program's own, so no other thread can map it before this call returns.
void virtual_after_unmap(struct observed_call *observed)
{
    uint64_t start = observed_value(observed, 0);
    uint64_t size = observed->call.succeeded ? observed_value(observed, 1) : 0;
    enum change change = ledger_change_of_free();
    ledger_lock();
    uint64_t done = 0;
    for (object_id id; done < size && (id = ledger_find(KIND_mapping, start + done));) {
        done += ledger_at(id)->bytes;
        ledger_settle(id, change, 0);
    }
    // The driver accepts a range with gaps.
    for (object_id id = 1; done < size && id <= ledger.objects.last_used; id++)
        if (ledger_at(id)->kind == KIND_mapping && ledger_at(id)->key - start < size)
            ledger_settle(id, change, 0);
    ledger_unlock();
    usage_after_change(observed);
}

void virtual_after_retain(struct observed_call *observed)
{
    if (!observed->call.succeeded)
        return;
    observed_stack(observed);
    ledger_lock();
    object_id physical = ledger_find(KIND_virtual, observed_value(observed, 0));
    if (physical)
        add_holder(observed, (struct object){physical, .kind = KIND_retain}, physical);
    ledger_unlock();
}

void virtual_release(object_id physical, enum change change, stack_id stack)
{
    object_id retain = ledger_find(KIND_retain, physical);
    if (retain) {
        ledger_settle(retain, change, stack);
        return;
    }
    ledger_at(physical)->is_released = true;
    if (!ledger_at(physical)->holds)
        ledger_settle(physical, change, stack);
}
