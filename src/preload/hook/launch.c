// The short cut for a launch that nothing has to observe.
#include "preload/hook/short_cut.h"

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
    MOST_CONFIG_BYTES = 2 * sizeof(struct pointee) + sizeof(struct launch_config) +
                        POINTEE_MAX_ELEMENTS * sizeof(struct launch_attribute)
};

static ALWAYS_INLINE bool needs_no_stack(const struct slot *slot, const struct returned_call *call)
{
    return LIKELY(shape_is_known(call->shape_key)) && was_quick(slot, call);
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
    if (UNLIKELY((uint32_t)call->result) || UNLIKELY(!kernel) || UNLIKELY(capture_may_be_open()))
        return false;
    size_t most_bytes = config ? MOST_CONFIG_BYTES : 0;
    struct record *record = reserve_end(most_bytes);
    if (UNLIKELY(!record))
        return false;
    size_t payload_size = config ? copy_config(*config, record) : 0;
    if (UNLIKELY(config && !payload_size)) {
        thread_set_busy(false);
        return false;
    }
    commit_end(record, call, kernel, payload_size, most_bytes);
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
        bool is_plain = LIKELY(target) && may_cut_short(slot) &&                                   \
                        LIKELY(!sources_want_call(slot->observers_gate));                          \
        struct record *record = is_plain ? reserve_begin(arity) : NULL;                            \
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
