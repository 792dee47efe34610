// The short cut for a launch that nothing has to observe. It writes the same records as call.c, in
// a straight line of code that seldom calls anything but the driver, and leaves all else to call.c.
// While recording is off, it reads no clock and keeps no arguments.
#include "base/os/clock.h"
#include "preload/hook/call.h"
#include "preload/session/session.h"

typedef uint64_t word;

// The sizes and offsets of CUlaunchConfig and CUlaunchAttribute.
struct launch_config {
    uint32_t shape[8];
    uint64_t stream, attributes;
    uint32_t attribute_count, padding;
};

struct launch_attribute {
    uint64_t words[9];
};

enum {
    CONFIGURED_ARITY = 4,
    MOST_BEGIN_BYTES = sizeof(struct record) + 11 * sizeof(word),
    MOST_CONFIG_BYTES = 2 * sizeof(struct pointee) + sizeof(struct launch_config) +
                        POINTEE_MAX_ELEMENTS * sizeof(struct launch_attribute)
};

// NULL if the launch has to go through call.c.
static ALWAYS_INLINE struct record *reserve_begin(const struct slot *slot, size_t arity)
{
    if (!hook_thread_is_ordinary() || UNLIKELY(!clock_uses_cycles) ||
        UNLIKELY(slot->has_source_payload) || UNLIKELY(sources_want_call(slot->observers_gate)))
        return NULL;
    return thread_reserve_in_block(sizeof(struct record) + arity * sizeof(word));
}

static ALWAYS_INLINE uint64_t write_begin(struct record *record, enum api_id id, const word *words,
                                          size_t arity, struct registers origin)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < arity; i++)
        ((volatile word *)record->payload)[i] = words[i];
    struct record head = {.size = (uint16_t)(sizeof *record + arity * sizeof *words),
                          .function = id,
                          .ticks = cycles_now()};
    hook_commit_begin(record, &head, origin);
    return head.ticks;
}

static ALWAYS_INLINE uint64_t coarse_ticks(void)
{
    return atomic_load_explicit(&recording.coarse_ticks, memory_order_relaxed);
}

static ALWAYS_INLINE void write_brief_begin(struct record *record, enum api_id id, uint64_t ticks,
                                            struct registers origin)
{
    hook_commit_begin(
        record,
        &(struct record){
            .size = sizeof *record, .flags = RECORD_BRIEF, .function = id, .ticks = ticks},
        origin);
}

static ALWAYS_INLINE bool needs_no_stack(const struct slot *slot, const struct returned_call *call)
{
    uint64_t threshold = atomic_load_explicit(slot->stack_threshold, memory_order_relaxed);
    return LIKELY(shape_is_known(call->shape_key)) &&
           LIKELY(call->end_ticks - call->begin_ticks < threshold);
}

// The bytes written, or zero if it would have to ask the kernel whether they can be read.
static ALWAYS_INLINE size_t copy_config(word address, struct record *record)
{
    if (UNLIKELY(!peek_needs_no_probe(address, sizeof(struct launch_config))))
        return 0;
    const struct launch_config *config = as_pointer(address);
    struct pointee *pointee = (struct pointee *)record->payload;
    *pointee = (struct pointee){.size = sizeof *config};
    memcpy(pointee->bytes, config, sizeof *config);
    size_t size = sizeof *pointee + sizeof *config;
    size_t count = min_u64(config->attribute_count, POINTEE_MAX_ELEMENTS);
    if (!count)
        return size;
    const struct launch_attribute *attributes = as_pointer(config->attributes);
    if (UNLIKELY(!peek_needs_no_probe((uintptr_t)attributes, count * sizeof *attributes)))
        return 0;
    pointee = (struct pointee *)(pointee->bytes + sizeof *config);
    *pointee = (struct pointee){CONFIGURED_ARITY, .size = (uint16_t)(count * sizeof *attributes)};
    for (size_t i = 0; i < count; i++) {
        memcpy(pointee->bytes + i * sizeof *attributes, &attributes[i], sizeof *attributes);
        // Keeps the loop from becoming a call of memcpy.
        atomic_signal_fence(memory_order_seq_cst);
    }
    return size + sizeof *pointee + count * sizeof *attributes;
}

// False, with nothing written, if the call failed, may be captured, or has a new kernel.
static ALWAYS_INLINE bool write_end(const struct returned_call *call, word kernel_handle,
                                    const word *config)
{
    name_id kernel = kernel_recall(kernel_handle);
    if (UNLIKELY((uint32_t)call->result) || UNLIKELY(!kernel) || UNLIKELY(capture_may_be_open()) ||
        !thread_is_attached())
        return false;
    size_t most_bytes = sizeof(struct record) + !!config * MOST_CONFIG_BYTES;
    struct record *record = thread_reserve_in_block(most_bytes);
    if (UNLIKELY(!record))
        return false;
    size_t payload_size = config ? copy_config(*config, record) : 0;
    if (UNLIKELY(config && !payload_size)) {
        thread_set_busy(false);
        return false;
    }
    record_set_head(record, &(struct record){.size = (uint16_t)(sizeof *record + payload_size),
                                             .kind = RECORD_END,
                                             .frame = call->frame,
                                             .name = kernel,
                                             .ticks = call->end_ticks});
    thread_commit(record, sizeof *record + payload_size);
    // Otherwise the next launch would take the long way, whose code is cold.
    if (UNLIKELY(!thread_block_has_room(MOST_BEGIN_BYTES + most_bytes)))
        thread_leave_block();
    session_attend_if_asked();
    return true;
}

// A launch that succeeded vouches for its configuration.
static ALWAYS_INLINE uint32_t configured_key(word result, word kernel, word config)
{
    return (uint32_t)result || !config
               ? 0
               : shape_key(kernel, ((const struct launch_config *)as_pointer(config))->shape);
}

// If the call before this became a jump, gcc would first copy every argument on the stack.
static ALWAYS_INLINE word without_jump(word result)
{
    __asm__ volatile("");
    return result;
}

// The macro's last arguments are the words that an end can need: the kernel, and the stream or the
// configuration. The rest are not worth saving across the call.
#define DEFINE_LAUNCH(symbol, arity, kernel, config, key_before, key_after, ...)                   \
    SHORT_CUT(symbol, WORDS_##arity(DECLARED))                                                     \
    {                                                                                              \
        const struct slot *slot = &slots[API_##symbol];                                            \
        word (*target)(WORDS_##arity(DECLARED)) =                                                  \
            atomic_load_explicit(&slot->direct_target, memory_order_acquire);                      \
        struct record *record = LIKELY(target) ? reserve_begin(slot, arity) : NULL;                \
        if (UNLIKELY(!record))                                                                     \
            return without_jump(timed_##symbol(WORDS_##arity(PASSED)));                            \
        struct returned_call call = {.begin_ticks = coarse_ticks()};                               \
        if (LIKELY(!call.begin_ticks)) {                                                           \
            call.begin_ticks = write_begin(record, API_##symbol, (word[]){WORDS_##arity(PASSED)},  \
                                           arity, ABI_CALLER_ORIGIN());                            \
            __builtin_prefetch(kernel_recent_place(kernel));                                       \
            uint32_t key = key_before;                                                             \
            __builtin_prefetch(&known_shapes[key / 64]);                                           \
            call.result = target(WORDS_##arity(PASSED));                                           \
            call.end_ticks = cycles_now();                                                         \
            call.frame = call_frame(ABI_CALLER_ORIGIN().sp);                                       \
            call.shape_key = key_after;                                                            \
            if (needs_no_stack(slot, &call) && LIKELY(write_end(&call, kernel, config)))           \
                return call.result;                                                                \
        } else {                                                                                   \
            write_brief_begin(record, API_##symbol, call.begin_ticks, ABI_CALLER_ORIGIN());        \
            __builtin_prefetch(kernel_recent_place(kernel));                                       \
            call.result = target(WORDS_##arity(PASSED));                                           \
            call.begin_ticks = call.end_ticks = coarse_ticks() ?: cycles_now();                    \
            call.frame = call_frame(ABI_CALLER_ORIGIN().sp);                                       \
            if (LIKELY(write_end(&call, kernel, NULL)))                                            \
                return call.result;                                                                \
        }                                                                                          \
        return hook_finish_call(slot, (word[arity]){__VA_ARGS__},                                  \
                                &(struct returned_call){call.result, call.begin_ticks,             \
                                                        call.end_ticks, call.frame,                \
                                                        call.shape_key});                          \
    }
#define DEFINE_PLAIN(symbol)                                                                       \
    DEFINE_LAUNCH(symbol, 11, a, NULL, shape_key(a, (uint32_t[]){b, c, d, e, f}),                  \
                  key, [0] = a, [8] = i)
#define DEFINE_CONFIGURED(symbol)                                                                  \
    DEFINE_LAUNCH(symbol, 4, b, &(word){a}, 0, configured_key(call.result, b, a), a, b)
#define X(symbol, form) DEFINE_##form(symbol)
#include "preload/hook/launch_calls.def"
