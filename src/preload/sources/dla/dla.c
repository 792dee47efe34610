#include "preload/sources/dla/dla.h"

#include "preload/ledger/ledger.h"
#include "preload/sources/memory/calls.h"

uint64_t dla_key(const struct observed_call *observed)
{
    const struct call_rule *rule = rule_of(observed);
    uint64_t key = observed_value(observed, rule->key_at);
    return key && rule->kind == KIND_dla_memory ? key ^ hash_integer(observed_value(observed, 0))
                                                : key;
}

void dla_after_making(struct observed_call *observed)
{
    const struct call_rule *rule = rule_of(observed);
    if (!observed->call.succeeded)
        return;
    struct object object = {dla_key(observed),
                            .bytes = rule->size_at ? observed_value(observed, rule->size_at) : 0,
                            .kind = rule->kind, .device = DEVICE_NONE};
    stack_id stack = observed_stack(observed);
    ledger_lock();
    if (rule->kind != KIND_dla_device)
        object.owner = ledger_find(KIND_dla_device, observed_value(observed, 0));
    if (object.key)
        ledger_add(object, stack, observed_function(observed));
    ledger_unlock();
}
