#include "hook/call.h"

#include "base/clock.h"
#include "base/message.h"
#include "gpu/capture.h"
#include "gpu/driver.h"
#include "gpu/kernel_names.h"
#include "gpu/observe.h"
#include "memory/allocations.h"
#include "memory/kernel_params.h"
#include "memory/usage.h"
#include "record/session.h"
#include "stack/modules.h"

struct begun_call {
    struct queue *queue; // NULL if the call is dropped.
    uint64_t ticks;
};

struct ended_call {
    uint64_t result; // The whole register, for a function that the table lacks.
    uint64_t ticks;
    stack_id stack;
};

static ALWAYS_INLINE struct begun_call record_begin(const struct slot *slot, const uint64_t *words,
                                                    uint8_t flags,
                                                    const struct entry_registers *entry)
{
    size_t arity = slot->arity;
    struct record *record = thread_reserve(RECORD_BEGIN, API_MAX_PARAMS * sizeof *words);
    if (UNLIKELY(!record))
        return (struct begun_call){NULL, UINT64_MAX};
    // Volatile keeps each load one word wide: a wider one would stall on the stub's stores. Loops
    // of fixed length need no branch, but only the registers are sure to be there to read.
    const volatile uint64_t *source = words;
#pragma GCC unroll 8
    for (size_t i = 0; i < ARGUMENT_REGISTERS; i++)
        record->payload[i] = source[i];
    if (LIKELY(arity == LAUNCH_ARITY)) {
#pragma GCC unroll 8
        for (size_t i = ARGUMENT_REGISTERS; i < LAUNCH_ARITY; i++)
            record->payload[i] = source[i];
    } else {
        for (size_t i = ARGUMENT_REGISTERS; i < arity; i++)
            record->payload[i] = source[i];
    }
    size_t size = sizeof *record + arity * sizeof *words;
    *record = (struct record){.size = (uint16_t)size,
                              .kind = RECORD_BEGIN,
                              .flags = flags,
                              .function = slot->id,
                              .frame = (uint32_t)(uintptr_t)words,
                              .name = slot->unknown_symbol};
    uint64_t ticks = record->ticks = clock_ticks();
    struct queue *queue = this_thread.queue;
    OWNER_INCREMENT(queue->begun_calls);
    atomic_store_explicit(&queue->frame, entry, memory_order_relaxed);
    thread_commit(size);
    return (struct begun_call){queue, ticks};
}

static __attribute__((noinline)) name_id find_kernel(const struct finished_call *call,
                                                     bool is_captured)
{
    const struct api_function *function = call->function;
    if (function->category != API_CATEGORY_launch || !function->kernel.size || !call->succeeded ||
        is_captured)
        return kernel_name_of_call(call);
    struct launched_kernel launched = kernel_launched(place_read(call, function->kernel, 0));
    if (launched.is_first_launch)
        observers_run(usage_after_suspect, &(struct observed_call){.call = *call});
    return launched.name;
}

static COLD_CODE size_t add_kernel_params(const struct finished_call *call, uintptr_t at)
{
    struct observed_call observed = {*call, .memo = at};
    if (call->succeeded)
        observers_run(kernel_params_copy, &observed);
    return observed.memo - at;
}

static ALWAYS_INLINE void record_end(const struct slot *slot, const uint64_t *words,
                                     struct ended_call ended, const struct queue *queue)
{
    uint32_t result = (uint32_t)ended.result;
    struct finished_call call = {slot->function, words, result == CUDA_SUCCESS};
    bool is_captured = call_was_captured(&call);
    name_id kernel = LIKELY(slot->kernel_word && call.succeeded && !is_captured)
                         ? kernel_recall(words[slot->kernel_word - 1])
                         : 0;
    if (UNLIKELY(!kernel) && slot->names_kernel)
        kernel = find_kernel(&call, is_captured);
    if (UNLIKELY(!queue)) {
        thread_count_drop(
            (struct dropped_call){slot->id, kernel ?: slot->unknown_symbol, is_captured}, result);
        return;
    }
    // The queues differ in a child that was forked during the call.
    struct record *record = LIKELY(queue == this_thread.queue)
                                ? thread_reserve(RECORD_END, slot->pointee_bytes + sizeof(uint64_t))
                                : NULL;
    if (UNLIKELY(!record))
        return;
    *record = (struct record){.kind = RECORD_END,
                              .flags = is_captured ? RECORD_CAPTURED : 0,
                              .result = result,
                              .frame = (uint32_t)(uintptr_t)words,
                              .name = kernel};
    record->ticks = ended.ticks;
    size_t size = sizeof *record;
    if (UNLIKELY(slot->pointee_bytes)) {
        size += pointees_copy(&call, slot->pointer_params, record);
        if (UNLIKELY(slot->has_kernel_params))
            size += add_kernel_params(&call, (uintptr_t)record + size);
    }
    if (UNLIKELY(ended.stack)) {
        record->flags |= RECORD_HAS_STACK;
        record->payload[(size - sizeof *record) / sizeof(uint64_t)] = ended.stack;
        size += sizeof(uint64_t);
    }
    record->size = (uint16_t)size;
    thread_commit(size);
}

static ALWAYS_INLINE void attend_if_asked(void)
{
    if (UNLIKELY(atomic_load_explicit(&session_wants_attention, memory_order_relaxed)))
        session_attend();
}

// Gives a failed or slow call its stack, and puts a lack of memory on record.
static __attribute__((noinline)) stack_id examine(struct observed_call *observed)
{
    observers_run(allocations_after_failure, observed);
    return session_pool() ? observed_stack(observed) : 0;
}

static COLD_CODE stack_id examine_unobserved(const struct slot *slot, const uint64_t *words,
                                             uint32_t result, struct registers origin)
{
    return examine(
        &(struct observed_call){{slot->function, words, false}, result, .origin = origin});
}

void hook_record_failed_getter(const struct slot *slot, const uint64_t *words, uint32_t result,
                               struct registers origin)
{
    struct queue *queue = record_begin(slot, words, RECORD_UNTIMED, NULL).queue;
    // Time the next calls, in case they fail too.
    if (queue) {
        atomic_store(&queue->getters[slot->getter].is_folding, false);
        atomic_store(&queue->getters[slot->getter].recently_timed, 0);
    }
    stack_id stack = examine_unobserved(slot, words, result, origin);
    record_end(slot, words, (struct ended_call){result, 0, stack}, queue);
    attend_if_asked();
}

// Whether to fold this call of a getter. It also notices when the getter turns chatty.
static __attribute__((noinline)) bool should_fold(const struct slot *slot)
{
    if (!thread_is_attached() || session_settings()->calls == CALLS_ALL ||
        atomic_load_explicit(&session_wants_attention, memory_order_relaxed))
        return false;
    struct getter_tally *tally = &this_thread.queue->getters[slot->getter];
    if (atomic_load_explicit(&tally->recently_timed, memory_order_relaxed) < GETTER_CHATTY_CALLS) {
        OWNER_INCREMENT(tally->recently_timed);
        return false;
    }
    atomic_store_explicit(&tally->is_folding, true, memory_order_relaxed);
    return true;
}

// Nothing says how many arguments an unknown function has, and a small stack may end before
// the usual number of words does.
static size_t readable_stack_words(const struct abi_frame *frame, size_t wanted)
{
    uintptr_t start = (uintptr_t)&frame->words[ARGUMENT_REGISTERS - 1];
    if (peek_is_readable(start, (1 + wanted) * sizeof(uint64_t), true))
        return wanted;
    return (PEEK_PAGE - start % PEEK_PAGE) / sizeof(uint64_t) - 1;
}

static ALWAYS_INLINE uint64_t forward(const struct slot *slot, void *target,
                                      const struct abi_frame *frame, bool takes_integers)
{
    if (takes_integers)
        return abi_forward_integers(frame, target, slot->stack_words);
    return abi_forward(frame, target, readable_stack_words(frame, slot->stack_words));
}

static __attribute__((noinline)) uint64_t fold_call(const struct slot *slot, void *target,
                                                    const struct abi_frame *frame)
{
    struct getter_tally *tally = &this_thread.queue->getters[slot->getter];
    uint64_t result = forward(slot, target, frame, true);
    if ((uint32_t)result == CUDA_SUCCESS)
        OWNER_INCREMENT(tally->folded);
    else
        hook_record_failed_getter(slot, frame->words, (uint32_t)result, abi_origin(frame));
    return result;
}

static ALWAYS_INLINE bool deserves_stack(const struct slot *slot, struct begun_call begun,
                                         struct ended_call ended)
{
    uint64_t threshold = atomic_load_explicit(slot->stack_threshold, memory_order_relaxed);
    return (UNLIKELY((uint32_t)ended.result) && api_is_error((uint32_t)ended.result)) ||
           (UNLIKELY(ended.ticks - begun.ticks >= threshold) && begun.queue);
}

// The observers' own time counts as part of the call, since a full stream may block it there.
static __attribute__((noinline)) struct ended_call forward_observed(const struct slot *slot,
                                                                    void *target,
                                                                    struct abi_frame *frame,
                                                                    struct begun_call begun)
{
    // A copy, because an observer may change the frame.
    uint64_t words[API_MAX_PARAMS] = {0};
    abi_gather(frame, slot->function, words);
    struct observed_call observed = {
        {slot->function, words, false}, .forwarded = frame->words, .origin = abi_origin(frame)};
    if (begun.queue)
        observed.site = (struct call_site){begun.queue->serial, begun.queue->tid, clock_ticks()};
    unsigned taking_part = observers_before(&slot_observers[slot - slots], &observed);
    struct ended_call ended = {.result = forward(slot, target, frame, slot->takes_integers)};
    observed.result = (uint32_t)ended.result;
    observed.call.succeeded = observed.result == CUDA_SUCCESS;
    observers_after(&slot_observers[slot - slots], taking_part, &observed);
    ended.ticks = clock_ticks();
    ended.stack = deserves_stack(slot, begun, ended) ? examine(&observed) : observed.stack;
    return ended;
}

static ALWAYS_INLINE bool wants_observers(const struct slot *slot)
{
    return UNLIKELY(atomic_load_explicit(slot->observers_gate, memory_order_relaxed)) &&
           !(slot->observers_gate == &gpu_gate_is_open && gpu_skips_this());
}

static ALWAYS_INLINE uint64_t trace_call(const struct slot *slot, void *target,
                                         struct abi_frame *frame, const uint64_t *words,
                                         bool takes_integers)
{
    if (UNLIKELY(slot->getter != NOT_A_GETTER) && should_fold(slot))
        return fold_call(slot, target, frame);

    struct begun_call begun = record_begin(slot, words, 0, abi_entry(frame));
    // These arrive while the driver works.
    if (LIKELY(slot->kernel_word))
        __builtin_prefetch(kernel_recent_place(words[slot->kernel_word - 1]));
    if (UNLIKELY(slot->pointee_bytes))
        pointees_prefetch(slot->function, slot->pointer_params);
    struct ended_call ended = {0};
    if (UNLIKELY(wants_observers(slot))) {
        ended = forward_observed(slot, target, frame, begun);
    } else {
        ended.result = forward(slot, target, frame, takes_integers);
        ended.ticks = clock_ticks();
        if (UNLIKELY(deserves_stack(slot, begun, ended)))
            ended.stack =
                examine_unobserved(slot, words, (uint32_t)ended.result, abi_origin(frame));
    }
    record_end(slot, words, ended, begun.queue);
    if (UNLIKELY(!driver_is_described()))
        driver_describe();
    attend_if_asked();
    return ended.result;
}

// Without cutrace, the loader would have ended the program or left its weak reference NULL.
static uint64_t refuse_call(const struct api_function *function)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    const uint64_t dla_unsupported_operation = 13;
    bool is_dla = api_is_dla(function), has_driver = module_of_driver().position != 0;
    const char *cause = has_driver ? "which this CUDA driver lacks: update the driver"
                                   : "but no CUDA driver is loaded: install NVIDIA's driver, and "
                                     "link or load libcuda.so.1";
    session_prepare();
    if (!atomic_flag_test_and_set(&has_warned))
        message_print("the program called %s, %s", function->symbol,
                      is_dla ? "which no loaded library has: link or load libcudla.so.1" : cause);
    if (is_dla)
        return dla_unsupported_operation;
    return has_driver ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_NO_DEVICE;
}

static bool is_same_call(const struct slot *a, const struct slot *b)
{
    return strcmp(a->function->name, b->function->name) == 0 &&
           a->unknown_symbol == b->unknown_symbol;
}

// Binding, arguments other than integers, and calls that pass through another preload. Such a
// preload reaches the driver through a second stub, and the call must still be recorded once.
static COLD_CODE uint64_t unusual_call(uint32_t slot_number, struct abi_frame *frame)
{
    const struct slot *slot = &slots[slot_number];
    if (!atomic_load(&slot->target) && slot_number < API_FUNCTION_COUNT)
        slot = slots_resolve_export(slot_number, frame->return_address);
    void *target = slot ? atomic_load(&slot->target) : NULL;
    if (!target)
        return refuse_call(slot ? slot->function : &api_functions[slot_number]);

    const struct slot *outer = this_thread.interposed_call;
    if (outer && outer != slot && is_same_call(outer, slot))
        return forward(slot, target, frame, false);
    if (!atomic_load(&slot->direct_target))
        this_thread.interposed_call = slot;
    uint64_t words[API_MAX_PARAMS] = {0};
    abi_gather(frame, slot->function, words);
    uint64_t result = trace_call(slot, target, frame, words, false);
    this_thread.interposed_call = outer;
    return result;
}

HOT_CODE uint64_t hook_call(uint32_t slot_number, struct abi_frame *frame)
{
    const struct slot *slot = &slots[slot_number];
    void *target = atomic_load_explicit(&slot->direct_target, memory_order_acquire);
    if (UNLIKELY(!target || !slot->takes_integers || this_thread.interposed_call))
        return unusual_call(slot_number, frame);
    return trace_call(slot, target, frame, frame->words, true);
}
