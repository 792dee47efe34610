#include "preload/hook/call.h"

#include "base/message.h"
#include "base/os/clock.h"
#include "preload/driver/driver.h"
#include "preload/session/session.h"
#include "preload/unwind/modules.h"

struct begun_call {
    struct queue *queue; // NULL if the call is dropped.
    uint64_t ticks;
    uint32_t frame;
};

struct ended_call {
    uint64_t result; // The whole register, for a function that the table lacks.
    uint64_t ticks;
    stack_id stack;
};

static ALWAYS_INLINE struct begun_call record_begin(const struct slot *slot, const uint64_t *words,
                                                    uint8_t flags, struct registers origin)
{
    size_t arity = slot->arity;
    struct record *record = thread_reserve(RECORD_BEGIN, API_MAX_PARAMS * sizeof *words);
    if (UNLIKELY(!record))
        return (struct begun_call){NULL, UINT64_MAX, 0};
    // Volatile keeps each load one word wide: a wider one would stall on the stub's stores. A loop
    // of fixed length needs no branch, but only the registers are sure to be there to read.
    const volatile uint64_t *source = words;
#pragma GCC unroll 8
    for (size_t i = 0; i < ARGUMENT_REGISTERS; i++)
        record->payload[i] = source[i];
    for (size_t i = ARGUMENT_REGISTERS; UNLIKELY(i < arity); i++)
        record->payload[i] = source[i];
    uint64_t ticks = clock_ticks();
    hook_commit_begin(record,
                      &(struct record){.size = (uint16_t)(sizeof *record + arity * sizeof *words),
                                       .flags = flags,
                                       .function = slot->id,
                                       .name = slot->unknown_symbol,
                                       .ticks = ticks},
                      origin);
    return (struct begun_call){this_thread.queue, ticks, call_frame(origin.sp)};
}

static __attribute__((noinline)) name_id find_kernel(const struct finished_call *call,
                                                     bool is_captured)
{
    const struct api_function *function = call->function;
    if (function->effect == API_ENQUEUES_GRAPH) {
        arena_id launch = graphs_last_launch;
        graphs_last_launch = 0;
        return launch;
    }
    if (function->effect != API_ENQUEUES_KERNEL || !function->kernel.size || !call->succeeded ||
        is_captured)
        return kernel_name_of_call(call);
    struct launched_kernel launched = kernel_launched(place_read(call, function->kernel, 0));
    if (launched.is_first_launch)
        sources_after_first_launch(&(struct observed_call){.call = *call});
    return launched.name;
}

static COLD_CODE void observe_capture(const struct slot *slot, const uint64_t *words,
                                      stack_id stack)
{
    sources_after_capture(&(struct observed_call){
        {slot->function, words, true}, .origin = ABI_CALLER_ORIGIN(), .stack = stack});
}

static ALWAYS_INLINE void record_end(const struct slot *slot, const uint64_t *words,
                                     struct begun_call begun, struct ended_call ended)
{
    uint32_t result = (uint32_t)ended.result;
    struct finished_call call = {slot->function, words, result == CUDA_SUCCESS};
    bool is_captured = call_was_captured(&call);
    if (UNLIKELY(is_captured))
        observe_capture(slot, words, ended.stack);
    name_id kernel = LIKELY(slot->kernel_word && call.succeeded && !is_captured)
                         ? kernel_recall(words[slot->kernel_word - 1])
                         : 0;
    if (UNLIKELY(!kernel) && slot->names_kernel)
        kernel = find_kernel(&call, is_captured);
    if (UNLIKELY(!begun.queue)) {
        thread_count_drop(
            (struct dropped_call){slot->id, kernel ?: slot->unknown_symbol, is_captured}, result);
        return;
    }
    // The queues differ in a child that was forked during the call.
    struct record *record = LIKELY(begun.queue == this_thread.queue)
                                ? thread_reserve(RECORD_END, slot->pointee_bytes + sizeof(uint64_t))
                                : NULL;
    if (UNLIKELY(!record))
        return;
    record_set_head(record, &(struct record){.kind = RECORD_END,
                                             .flags = is_captured ? RECORD_CAPTURED : 0,
                                             .result = result,
                                             .frame = begun.frame,
                                             .name = kernel,
                                             .ticks = ended.ticks});
    size_t size = sizeof *record;
    if (slot->lone_output_size && LIKELY(call.succeeded) &&
        LIKELY(peek_needs_no_probe(words[0], slot->lone_output_size))) {
        size += pointees_copy_lone_output(words[0], slot->lone_output_size, record);
    } else if (UNLIKELY(slot->pointee_bytes)) {
        size += pointees_copy(&call, slot->pointer_params, record);
        if (UNLIKELY(slot->has_source_payload))
            size += sources_write_payload(&slot_observers[slot - slots], &call,
                                          (uint8_t *)record + size);
    }
    if (UNLIKELY(ended.stack)) {
        record->flags |= RECORD_HAS_STACK;
        record->payload[(size - sizeof *record) / sizeof(uint64_t)] = ended.stack;
        size += sizeof(uint64_t);
    }
    record->size = (uint16_t)size;
    thread_commit(record, size);
}

static ALWAYS_INLINE uint64_t finish(const struct slot *slot, const uint64_t *words,
                                     struct begun_call begun, struct ended_call ended)
{
    record_end(slot, words, begun, ended);
    if (UNLIKELY(!driver_is_described()))
        driver_describe();
    session_attend_if_asked();
    return ended.result;
}

// Gives a failed or slow call its stack.
static __attribute__((noinline)) stack_id examine(struct observed_call *observed)
{
    if (observed->result != CUDA_SUCCESS)
        sources_after_failure(observed);
    return session_pool() ? observed_stack(observed) : 0;
}

static COLD_CODE stack_id examine_unobserved(const struct slot *slot, const uint64_t *words,
                                             uint32_t result, struct registers origin)
{
    return examine(
        &(struct observed_call){{slot->function, words, false}, result, .origin = origin});
}

static ALWAYS_INLINE bool deserves_stack(const struct slot *slot, struct begun_call begun,
                                         struct ended_call ended)
{
    uint64_t threshold = atomic_load_explicit(slot->stack_threshold, memory_order_relaxed);
    return (UNLIKELY((uint32_t)ended.result) && api_is_error((uint32_t)ended.result)) ||
           (UNLIKELY(ended.ticks - begun.ticks >= threshold) && begun.queue);
}

// `stack` is the one that the launch already has, or zero.
static ALWAYS_INLINE stack_id stack_if_new(const struct finished_call *call, uint32_t key,
                                           stack_id stack, struct registers origin)
{
    if (LIKELY(shape_is_known(key)))
        return stack;
    return places_take_new_shape(&(struct observed_call){*call, .origin = origin, .stack = stack},
                                 key);
}

static __attribute__((noinline)) stack_id examine_launch(const struct slot *slot,
                                                         const uint64_t *words, stack_id stack,
                                                         struct registers origin)
{
    struct finished_call call = {slot->function, words, true};
    return call.function->effect == API_ENQUEUES_KERNEL
               ? stack_if_new(&call, shape_key_of(&call), stack, origin)
               : stack;
}

uint64_t hook_finish_call(const struct slot *slot, const uint64_t *words,
                          const struct returned_call *call)
{
    // A child that was forked during the call does not have its begin.
    if (!thread_is_attached())
        return call->result;
    struct begun_call begun = {this_thread.queue, call->begin_ticks, call->frame};
    struct ended_call ended = {call->result, call->end_ticks, 0};
    if (deserves_stack(slot, begun, ended))
        ended.stack = examine_unobserved(slot, words, (uint32_t)ended.result, ABI_CALLER_ORIGIN());
    if (slot->kernel_word && (uint32_t)call->result == CUDA_SUCCESS)
        ended.stack = stack_if_new(&(struct finished_call){slot->function, words, true},
                                   call->shape_key, ended.stack, ABI_CALLER_ORIGIN());
    return finish(slot, words, begun, ended);
}

uint64_t hook_record_failed_getter(const struct slot *slot, const uint64_t *given, uint64_t result)
{
    uint64_t words[API_MAX_PARAMS] = {0};
    memcpy(words, given, slot->arity * sizeof *words);
    struct begun_call begun = record_begin(slot, words, RECORD_UNTIMED, ABI_CALLER_ORIGIN());
    // Time the next calls, in case they fail too.
    if (begun.queue) {
        atomic_store(&begun.queue->getters[slot->getter].is_folding, false);
        atomic_store(&begun.queue->getters[slot->getter].recently_timed, 0);
    }
    stack_id stack = examine_unobserved(slot, words, (uint32_t)result, ABI_CALLER_ORIGIN());
    return finish(slot, words, begun, (struct ended_call){result, 0, stack});
}

// Whether to fold this call of a getter. It also notices when the getter turns chatty.
static ALWAYS_INLINE bool should_fold(const struct slot *slot)
{
    if (!thread_is_attached() ||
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
    if ((uint32_t)result != CUDA_SUCCESS)
        return hook_record_failed_getter(slot, frame->words, result);
    OWNER_INCREMENT(tally->folded);
    return result;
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
        observed.site = (struct call_site){begun.queue->serial, begun.queue->tid, begun.ticks};
    unsigned taking_part = sources_before(&slot_observers[slot - slots], &observed);
    struct ended_call ended = {.result = forward(slot, target, frame, slot->takes_integers)};
    observed.result = (uint32_t)ended.result;
    observed.call.succeeded = observed.result == CUDA_SUCCESS;
    sources_after(&slot_observers[slot - slots], taking_part, &observed);
    if (observed.result != (uint32_t)ended.result)
        ended.result = observed.result;
    ended.ticks = clock_ticks();
    ended.stack = deserves_stack(slot, begun, ended) ? examine(&observed) : observed.stack;
    return ended;
}

void hook_observe_afterwards(const struct slot *slot, const uint64_t *words)
{
    struct observed_call observed = {{slot->function, words, true}, .origin = ABI_CALLER_ORIGIN()};
    const struct observers *observers = &slot_observers[slot - slots];
    sources_after(observers, sources_before(observers, &observed), &observed);
}

// A forked child may be traced, with the functions that its parent looked up.
static COLD_CODE uint64_t forward_untraced(const struct slot *slot, void *target,
                                           const struct abi_frame *frame, const uint64_t *words)
{
    uint64_t result = forward(slot, target, frame, slot->takes_integers);
    if (slot->function->base == API_cuGetProcAddress && (uint32_t)result == CUDA_SUCCESS)
        hook_observe_afterwards(slot, words);
    return result;
}

static ALWAYS_INLINE uint64_t trace_call(const struct slot *slot, void *target,
                                         struct abi_frame *frame, const uint64_t *words,
                                         bool takes_integers)
{
    if (UNLIKELY(slot->getter != NOT_A_GETTER) && should_fold(slot))
        return fold_call(slot, target, frame);

    struct begun_call begun = record_begin(slot, words, 0, abi_origin(frame));
    if (UNLIKELY(!begun.queue) && session_is_untraced())
        return forward_untraced(slot, target, frame, words);
    // Prefetches what the end record needs, while the driver works.
    if (LIKELY(slot->kernel_word))
        __builtin_prefetch(kernel_recent_place(words[slot->kernel_word - 1]));
    if (UNLIKELY(slot->pointee_bytes && !slot->lone_output_size))
        pointees_prefetch(slot->function, slot->pointer_params);
    struct ended_call ended = {0};
    if (UNLIKELY(sources_want_call(slot->observers_gate))) {
        ended = forward_observed(slot, target, frame, begun);
    } else {
        ended.result = forward(slot, target, frame, takes_integers);
        if (sources_observe_only_news(slot->id) && UNLIKELY(sources_is_news(words, ended.result)))
            hook_observe_afterwards(slot, words);
        ended.ticks = clock_ticks();
        if (UNLIKELY(deserves_stack(slot, begun, ended)))
            ended.stack =
                examine_unobserved(slot, words, (uint32_t)ended.result, abi_origin(frame));
    }
    if (slot->kernel_word && (uint32_t)ended.result == CUDA_SUCCESS)
        ended.stack = examine_launch(slot, words, ended.stack, abi_origin(frame));
    return finish(slot, words, begun, ended);
}

// Nothing defines the function. Without cutrace, the loader would have ended the program or left
// its weak reference NULL.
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
    return a->function->base == b->function->base && a->unknown_symbol == b->unknown_symbol;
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
    if ((const void *)outer == &this_thread ||
        (outer && outer != slot && is_same_call(outer, slot)))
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
