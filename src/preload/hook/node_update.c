// The short cut for an update of a kernel node, of which XLA makes hundreds before each launch of a
// graph. Its observers run afterwards, and only if it is unlike the node's last one.
#include "preload/hook/short_cut.h"

#define UPDATE API_cuGraphExecKernelNodeSetParams_v2

enum {
    ARITY = 3,
    PAYLOAD_BYTES = sizeof(struct pointee) + sizeof(struct kernel_node)
};

// False, with nothing written, if the kernel is new or the parameters may not all be readable.
static ALWAYS_INLINE bool write_end(const struct returned_call *call, word address)
{
    const struct kernel_node *params = as_pointer(address);
    if (UNLIKELY(!peek_needs_no_probe(address, sizeof *params)))
        return false;
    name_id kernel = kernel_recall(kernel_name_key(params->function));
    struct record *record = LIKELY(kernel) ? reserve_end(PAYLOAD_BYTES) : NULL;
    if (UNLIKELY(!record))
        return false;
    struct pointee *pointee = (struct pointee *)record->payload;
    *pointee = (struct pointee){ARITY - 1, .size = sizeof *params};
    memcpy(pointee->bytes, params, sizeof *params);
    commit_end(record, call, kernel, PAYLOAD_BYTES, PAYLOAD_BYTES);
    return true;
}

SHORT_CUT(cuGraphExecKernelNodeSetParams_v2, WORDS_3(DECLARED))
{
    const struct slot *slot = &slots[UPDATE];
    word (*target)(WORDS_3(DECLARED)) =
        atomic_load_explicit(&slot->direct_target, memory_order_acquire);
    struct record *record = LIKELY(target) && may_cut_short(slot) ? reserve_begin(ARITY) : NULL;
    if (UNLIKELY(!record))
        return timed_cuGraphExecKernelNodeSetParams_v2(WORDS_3(PASSED));
    const word words[] = {WORDS_3(PASSED)};
    struct returned_call call = {.begin_ticks = coarse_ticks(),
                                 .frame = call_frame(ABI_CALLER_ORIGIN().sp)};
    bool is_brief = call.begin_ticks;
    if (UNLIKELY(is_brief))
        write_brief_begin(record, UPDATE, call.begin_ticks, ABI_CALLER_ORIGIN());
    else
        call.begin_ticks = write_begin(record, UPDATE, words, ARITY, ABI_CALLER_ORIGIN());
    __builtin_prefetch(settled_place(words));
    call.result = target(WORDS_3(PASSED));
    bool succeeded = (uint32_t)call.result == CUDA_SUCCESS;
    if (LIKELY(succeeded) && atomic_load_explicit(slot->observers_gate, memory_order_relaxed) &&
        UNLIKELY(atomic_load(settled_place(words)) != settled_fingerprint(words)))
        hook_observe_afterwards(slot, (word[API_MAX_PARAMS]){WORDS_3(PASSED)});
    if (UNLIKELY(is_brief))
        call.begin_ticks = call.end_ticks = coarse_ticks() ?: cycles_now();
    else
        call.end_ticks = cycles_now();
    if (LIKELY(succeeded) && was_quick(slot, &call) && LIKELY(write_end(&call, c)))
        return call.result;
    return hook_finish_call(slot, words, &call);
}
