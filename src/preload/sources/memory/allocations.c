#include "preload/sources/memory/allocations.h"

#include "preload/driver/driver.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/memory/array_size.h"
#include "preload/sources/memory/calls.h"
#include "preload/sources/memory/contexts.h"
#include "preload/sources/memory/graph_memory.h"
#include "preload/sources/memory/usage.h"

enum {
    LOCATION_DEVICE = 1,
    POINTER_DEVICE_ORDINAL = 9,
};

THREAD_LOCAL site_id allocations_last_site;

static bool is_on_host(enum memory_kind kind)
{
    return kind == KIND_pinned || kind == KIND_registered;
}

static void report_lack(struct observed_call *observed, uint64_t request, bool is_host)
{
    struct site_key incident = {observed_stack(observed), observed_function(observed),
                                KIND_out_of_memory,
                                .device = is_host ? DEVICE_NONE : contexts_current().device};
    usage_read_now();
    ledger_lock();
    ledger_report(incident, request, 0);
    ledger_unlock();
}

bool allocations_succeeded(struct observed_call *observed, uint64_t request)
{
    if (observed->result == CUDA_ERROR_OUT_OF_MEMORY)
        report_lack(observed, request, is_on_host(rule_of(observed)->kind));
    observed->is_reported = true;
    return observed->call.succeeded;
}

void allocations_after_failure(struct observed_call *observed)
{
    if (observed->result == CUDA_ERROR_OUT_OF_MEMORY && !observed->is_reported &&
        !api_is_dla(observed->call.function))
        report_lack(observed, 0, false);
}

uint8_t allocations_location(const struct observed_call *observed, size_t position)
{
    if (observed_field(observed, position, "location.type") != LOCATION_DEVICE)
        return DEVICE_NONE;
    return device_or_none(observed_field(observed, position, "location.id"));
}

static bool outlives_its_context(const struct observed_call *observed)
{
    switch (rule_of(observed)->kind) {
    case KIND_async:
    case KIND_reservation:
    case KIND_library:
    case KIND_graph:
    case KIND_graph_exec:
    case KIND_pool:
    case KIND_multicast:
        return true;
    default:
        return observed_function(observed) == API_cuMemPoolImportPointer;
    }
}

static struct object describe(const struct observed_call *observed, uint64_t bytes,
                              struct context_identity context)
{
    const struct call_rule *rule = rule_of(observed);
    bool has_device = !is_on_host(rule->kind) && rule->kind != KIND_library;
    return (struct object){contexts_qualify_key(rule->kind, observed_value(observed, rule->key_at)),
                           .bytes = bytes, .kind = rule->kind,
                           .device = has_device ? context.device : DEVICE_NONE};
}

// A request for no bytes succeeds, and gives a null pointer.
static void enter(struct observed_call *observed, struct object object,
                  struct context_identity context)
{
    if (!object.key)
        return;
    stack_id stack = observed_stack(observed);
    ledger_lock();
    if (!outlives_its_context(observed))
        object.owner = contexts_owner(context);
    object_id id = ledger_add(object, stack, observed_function(observed));
    if (id && object.kind == KIND_device)
        allocations_last_site = ledger_at(id)->site;
    ledger_unlock();
}

static void enter_sized(struct observed_call *observed, uint64_t bytes)
{
    if (allocations_succeeded(observed, bytes)) {
        struct context_identity context = contexts_current();
        enter(observed, describe(observed, bytes, context), context);
    }
}

static void finish_sized(struct observed_call *observed, uint64_t bytes)
{
    // No reading of the device's usage is taken during a change. A failure ends the change first,
    // so that an out-of-memory report gets a reading.
    if (!observed->call.succeeded)
        usage_after_change(observed);
    enter_sized(observed, bytes);
    if (observed->call.succeeded)
        usage_after_change(observed);
}

void allocations_sized(struct observed_call *observed)
{
    size_t size_at = rule_of(observed)->size_at;
    finish_sized(observed, size_at ? observed_value(observed, size_at) : 0);
}

void allocations_pitched(struct observed_call *observed)
{
    uint64_t row = observed_value(observed, observed->call.succeeded ? 1 : 2);
    finish_sized(observed, row * observed_value(observed, 3));
}

void allocations_array(struct observed_call *observed)
{
    struct array_shape shape = {
        {observed_field(observed, 1, "Width"), observed_field(observed, 1, "Height"),
         observed_field(observed, 1, "Depth")},
        (uint32_t)observed_field(observed, 1, "Format"),
        (uint32_t)observed_field(observed, 1, "NumChannels"),
        (uint32_t)observed_field(observed, 1, "Flags"),
        rule_of(observed)->kind == KIND_mipmap ? (uint32_t)observed_value(observed, 2) : 1};
    finish_sized(observed, array_size(shape));
}

void allocations_external(struct observed_call *observed)
{
    size_t description_at = rule_of(observed)->kind == KIND_external ? 1 : 2;
    finish_sized(observed, observed_field(observed, description_at, "size"));
}

// Opening a handle again gives the same address, which then needs one more close.
void allocations_shared(struct observed_call *observed)
{
    uint64_t address = observed->call.succeeded ? observed_value(observed, 0) : 0;
    ledger_lock();
    object_id id = address ? ledger_find(KIND_ipc, address) : 0;
    bool is_open =
        id && ledger_at(id)->kind == KIND_ipc && ledger_at(id)->claims <= ledger_at(id)->holds;
    if (is_open)
        ledger_at(id)->holds++;
    ledger_unlock();
    uint64_t base = 0, size = 0;
    if (address && !is_open)
        DRIVER(cuMemGetAddressRange_v2, &base, &size, address);
    if (is_open)
        usage_after_change(observed);
    else
        finish_sized(observed, size);
}

// The memory is on the device of the stream or of the pool, which need not be the current one.
static void locate_async(const struct observed_call *observed, struct object *object)
{
    int device = -1;
    if (DRIVER(cuPointerGetAttribute, &device, POINTER_DEVICE_ORDINAL, object->key) == CUDA_SUCCESS)
        object->device = device_or_none((uint64_t)device);
    if (observed->call.function->arity < 4)
        return;
    ledger_lock();
    object_id pool = ledger_find(KIND_pool, observed_value(observed, 2));
    if (pool && ledger_at(pool)->is_on_host)
        object->device = DEVICE_NONE;
    ledger_unlock();
}

void allocations_async(struct observed_call *observed)
{
    uint64_t bytes = observed_value(observed, 1);
    if (!observed->call.succeeded) {
        finish_sized(observed, bytes);
        return;
    }
    struct context_identity context = contexts_current();
    struct object object = describe(observed, bytes, context);
    if (call_was_captured(&observed->call)) {
        graph_memory_expect(observed, object);
    } else if (object.key) {
        locate_async(observed, &object);
        enter(observed, object, context);
    }
    usage_after_change(observed);
}

// These pools are the driver's own, but only their location says whose memory they give.
void allocations_after_finding_pool(struct observed_call *observed)
{
    if (!observed->call.succeeded || observed_field(observed, 1, "type") == LOCATION_DEVICE)
        return;
    struct object pool = {observed_value(observed, 0), .kind = KIND_pool, .device = DEVICE_NONE,
                          .is_on_host = true};
    ledger_lock();
    if (!ledger_find(KIND_pool, pool.key))
        ledger_add_unaccounted(pool);
    ledger_unlock();
}

void allocations_handle(struct observed_call *observed)
{
    if (!allocations_succeeded(observed, 0))
        return;
    struct context_identity context = contexts_current();
    struct object object = describe(observed, 0, context);
    if (observed_function(observed) == API_cuMemPoolCreate) {
        object.device = allocations_location(observed, 1);
        object.is_on_host = object.device == DEVICE_NONE;
    }
    enter(observed, object, context);
    if (object.kind == KIND_module || object.kind == KIND_library || object.kind == KIND_graph_exec)
        usage_after_suspect(observed);
}
