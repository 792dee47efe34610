// cuDLA's devices, modules and memory go in the ledger. Its tasks are timed if their device is in
// hybrid mode, since only then do they run in a CUDA stream.
#include "preload/ledger/ledger.h"
#include "preload/session/session.h"
#include "preload/sources/memory/calls.h"
#include "preload/sources/memory/frees.h"
#include "preload/sources/timing/timing.h"

enum {
    MODE_HYBRID = 0,
    MOST_HANDLES = 64
};

static _Atomic uint64_t hybrid_devices[MOST_HANDLES];

static bool replace(uint64_t old, uint64_t new)
{
    for (size_t i = 0; i < MOST_HANDLES; i++)
        if (atomic_compare_exchange_strong(&hybrid_devices[i], &(uint64_t){old}, new))
            return true;
    return false;
}

// Each device numbers its registered memory afresh.
static uint64_t key_of(const struct observed_call *observed)
{
    const struct call_rule *rule = rule_of(observed);
    uint64_t key = observed_value(observed, rule->key_at);
    return key && rule->kind == KIND_dla_memory ? key ^ hash_integer(observed_value(observed, 0))
                                                : key;
}

static void after_making(struct observed_call *observed)
{
    const struct call_rule *rule = rule_of(observed);
    if (!observed->call.succeeded)
        return;
    struct object object = {key_of(observed),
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

static void after_creating_device(struct observed_call *observed)
{
    if (observed->call.succeeded && observed_value(observed, 2) == MODE_HYBRID)
        replace(0, observed_value(observed, 1));
    after_making(observed);
}

static void before_destroying_device(struct observed_call *observed)
{
    frees_before(observed);
    replace(observed_value(observed, 0), 0);
}

static void before_submitting(struct observed_call *observed)
{
    uint64_t device = observed_value(observed, 0);
    if (timing_admits_thread() && device && replace(device, device))
        timing_before(observed);
}

#define MAKES(what, step, ...) RULE(NULL, step, .kind = KIND_##what, __VA_ARGS__)
#define FREES(what, step, ...)                                                                     \
    RULE(step, frees_after, .kind = KIND_##what, .key_of = key_of, __VA_ARGS__)

static const struct observer *observer_for(const struct api_function *function)
{
    switch (function->base) {
    case API_cudlaCreateDevice:
        return MAKES(dla_device, after_creating_device, .key_at = 1);
    case API_cudlaModuleLoadFromMemory:
        return MAKES(dla_module, after_making, .key_at = 3);
    case API_cudlaMemRegister:
        return MAKES(dla_memory, after_making, .key_at = 3, .size_at = 2);
    case API_cudlaImportExternalMemory:
    case API_cudlaImportExternalSemaphore:
        return MAKES(dla_memory, after_making, .key_at = 2);
    case API_cudlaDestroyDevice:
        return FREES(dla_device, before_destroying_device);
    case API_cudlaModuleUnload:
        return FREES(dla_module, frees_before);
    case API_cudlaMemUnregister:
        return FREES(dla_memory, frees_before, .key_at = 1);
    case API_cudlaSubmitTask:
        if (session_settings()->gpu == GPU_OFF)
            return NULL;
        return OBSERVER(before_submitting, timing_after, .gate = &gpu_gate_is_open);
    default:
        return NULL;
    }
}

const struct source dla_source = {.observer_for = observer_for, .admits = source_has_recording};
