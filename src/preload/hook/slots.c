#include "preload/hook/slots.h"

#include "base/message.h"
#include "base/os/clock.h"
#include "base/os/shield.h"
#include "preload/session/pointees.h"
#include "preload/session/session.h"
#include "preload/unwind/modules.h"

// A function that the table lacks gets this many stack words: room for 38 integer arguments.
enum {
    UNKNOWN_STACK_WORDS = 32
};

extern char spare_stubs[];
extern HIDDEN const char library_start[] __asm__("__ehdr_start");
extern const int32_t export_stub_offsets[API_FUNCTION_COUNT];

struct slot slots[SLOT_COUNT];
struct observers slot_observers[SLOT_COUNT];

// Never held across a call into the loader, whose own lock may be held by a caller of ours.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *stub_of(const struct slot *slot)
{
    size_t number = (size_t)(slot - slots);
    if (number < API_FUNCTION_COUNT)
        return as_pointer((uintptr_t)&export_stub_offsets[number] + export_stub_offsets[number]);
    return spare_stubs + (number - API_FUNCTION_COUNT) * SPARE_STUB_SIZE;
}

// The short cuts are anywhere in the code, which lies between the header and the variables.
bool slots_is_stub(const void *address)
{
    return (uintptr_t)address >= (uintptr_t)library_start && (uintptr_t)address < (uintptr_t)slots;
}

static const _Atomic uint64_t *stack_threshold_for(const struct api_function *function)
{
    static const _Atomic uint64_t always = 0, never = UINT64_MAX;
    enum stacks_mode mode = session_settings()->stacks;
    bool is_launch =
        function->effect == API_ENQUEUES_KERNEL || function->effect == API_ENQUEUES_GRAPH;
    if (mode == STACKS_NONE)
        return &never;
    return mode == STACKS_ALL || (mode == STACKS_LAUNCH && is_launch) ? &always
                                                                      : &clock_ticks_per_ms;
}

static void describe(struct slot *slot, enum api_id id, name_id unknown_symbol)
{
    const struct api_function *function = &api_functions[id];
    slot->function = function;
    slot->observers_gate = sources_find_observers(function, &slot_observers[slot - slots]);
    slot->stack_threshold = stack_threshold_for(function);
    slot->arity = function->arity;
    slot->names_kernel =
        function->kernel.size || function->work_name || function->effect == API_ENQUEUES_GRAPH;
    if (function->kernel.size && !function->kernel.behind)
        slot->kernel_word = function->kernel.param + 1;
    slot->pointer_params = pointees_find(function);
    slot->lone_output_size = pointees_lone_output_size(function);
    slot->unknown_symbol = unknown_symbol;
    slot->id = (uint16_t)id;
    size_t source_bytes = slot_observers[slot - slots].payload_room;
    slot->has_source_payload = source_bytes != 0;
    slot->pointee_bytes = (uint16_t)(pointees_max_size(function) + source_bytes);
    slot->stack_words =
        (uint8_t)(function->undeclared ? UNKNOWN_STACK_WORDS : abi_stack_words(function));
    slot->getter = NOT_A_GETTER;
    for (size_t i = 0; i < API_GETTER_COUNT; i++)
        if (api_getter_functions[i] == id && session_settings()->calls != CALLS_ALL)
            slot->getter = (uint8_t)i;
    slot->takes_integers = !function->undeclared;
    for (size_t i = 0; i < function->arity; i++) {
        const struct api_param *param = &function->params[i];
        if (param->passing == API_COPIED || abi_is_float(param))
            slot->takes_integers = false;
    }
}

// A slot keeps its function for good, since the program may keep its stub across a reload.
static void bind_locked(struct slot *slot, enum api_id id, name_id unknown_symbol, void *target,
                        bool is_real)
{
    if (atomic_load(&slot->target))
        return;
    if (!slot->function)
        describe(slot, id, unknown_symbol);
    atomic_store(&slot->direct_target, is_real ? target : NULL);
    atomic_store(&slot->target, target);
}

void slots_bind_export(enum api_id id, void *target)
{
    bool is_real = module_holding(target).is_traced;
    lock_take(&lock);
    bind_locked(&slots[id], id, 0, target, is_real);
    lock_release(&lock);
}

static struct slot *find_spare_locked(enum api_id id, name_id unknown_symbol, void *target)
{
    struct slot *vacant = NULL;
    for (struct slot *slot = &slots[API_FUNCTION_COUNT]; slot < slots + SLOT_COUNT; slot++) {
        if (!slot->function)
            return vacant ?: slot;
        if (slot->id != id || slot->unknown_symbol != unknown_symbol)
            continue;
        if (atomic_load(&slot->target) == target)
            return slot;
        if (!atomic_load(&slot->target))
            vacant = slot;
    }
    return vacant;
}

static const struct slot *bind_spare(enum api_id id, const char *symbol, void *target)
{
    name_id unknown_symbol = id == API_UNKNOWN ? names_add(symbol) : 0;
    bool is_real = module_holding(target).is_traced;
    lock_take(&lock);
    struct slot *slot = find_spare_locked(id, unknown_symbol, target);
    if (slot)
        bind_locked(slot, id, unknown_symbol, target, is_real);
    lock_release(&lock);
    return slot;
}

// The function's only definition after cutrace, or NULL if there are none or several.
static void *sole_definition(const char *symbol)
{
    struct module first = module_defining(symbol, module_of_cutrace().position);
    if (!first.position || module_defining(symbol, first.position).position)
        return NULL;
    return module_function(&first, symbol);
}

void *slots_wrap(const char *symbol, void *target)
{
    return slots_wrap_as(api_find(symbol), symbol, target);
}

void *slots_wrap_as(enum api_id id, const char *symbol, void *target)
{
    if (session_leaves_rank_out())
        return target;
    if (id != API_UNKNOWN) {
        // Where it can, this gives the exported stub, so that both routes see one address.
        if (!atomic_load(&slots[id].target) && sole_definition(symbol) == target)
            slots_bind_export(id, target);
        if (atomic_load(&slots[id].target) == target)
            return stub_of(&slots[id]);
    }
    const struct slot *spare = bind_spare(id, symbol, target);
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (!spare && !atomic_flag_test_and_set(&has_warned))
        message_print("not tracing %s or later unknown functions: there are more than %d of them; "
                      "use a newer cutrace",
                      symbol, SPARE_STUB_COUNT);
    return spare ? stub_of(spare) : target;
}

const struct slot *slots_resolve_export(enum api_id id, const void *caller)
{
    const char *symbol = api_functions[id].symbol;
    void *target = sole_definition(symbol);
    if (!target) {
        // With several definitions in local scopes, a library that has its own would have called
        // that one. The answer depends on the caller, so the exported slot cannot keep it.
        struct module module = module_holding(caller);
        unsigned own_position = module_of_cutrace().position;
        if (module.position <= own_position || !module_function(&module, symbol))
            module = module_defining(symbol, own_position);
        target = module_function(&module, symbol);
        const struct slot *spare = target ? bind_spare(id, symbol, target) : NULL;
        if (spare || !target)
            return spare;
    }
    slots_bind_export(id, target);
    return &slots[id];
}

void slots_forget_unloaded(void)
{
    struct module driver = module_of_driver();
    for (struct slot *slot = slots; slot < slots + SLOT_COUNT; slot++) {
        void *target = atomic_load(&slot->target);
        if (!target || module_function(&driver, slot->function->symbol) == target ||
            module_holding(target).position)
            continue;
        lock_take(&lock);
        if (atomic_compare_exchange_strong(&slot->target, &target, NULL))
            atomic_store(&slot->direct_target, NULL);
        lock_release(&lock);
    }
}

void slots_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
