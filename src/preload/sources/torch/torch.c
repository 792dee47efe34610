// The hooks on the functions through which PyTorch's caching allocator reports its blocks.
#include "preload/hook/abi.h"
#include "preload/hook/words.h"
#include "preload/session/session.h"
#include "preload/sources/torch/tensors.h"
#include "preload/unwind/modules.h"

#include <errno.h>

enum {
#define X(name, symbol, step, device_at) name,
#include "preload/sources/torch/calls.def"
    CALL_COUNT
};

static _Atomic(void *) targets[CALL_COUNT];
HOT_DATA static _Atomic(void *) unwatched[CALL_COUNT]; // The same, unless CUTRACE_TENSORS is on.

static void ignore_call(void)
{
}

static __attribute__((noinline)) void *find_target(size_t call, const char *symbol)
{
    int saved_errno = errno;
    struct module module = module_defining(symbol, module_of_cutrace().position);
    void *target = module_function(&module, symbol);
    atomic_store(&targets[call], target);
    session_prepare();
    atomic_store(&unwatched[call], session_settings()->tensors ? NULL : target);
    errno = saved_errno;
    return target ?: (void *)ignore_call;
}

static ALWAYS_INLINE void observe(void (*step)(struct observed_call *),
                                  const struct abi_frame *frame, size_t device_at)
{
    if (session_settings()->tensors && tensors_is_on_gpu(frame->words[device_at]))
        source_run(
            step, &(struct observed_call){.call.words = frame->words, .origin = abi_origin(frame)});
}

// Each stub jumps to what its chooser returns.
#define X(name, symbol, step, device_at)                                                           \
    void *choose_##name(const struct abi_frame *frame);                                            \
    void *choose_##name(const struct abi_frame *frame)                                             \
    {                                                                                              \
        observe(step, frame, device_at);                                                           \
        return atomic_load(&targets[name]) ?: find_target(name, #symbol);                          \
    }
#include "preload/sources/torch/calls.def"

// PyTorch reports each tensor, wanted or not. So what is exported is a short cut past
// the stub. Both functions take five integers at most.
typedef void report_function(WORDS_5(DECLARED));
#define X(name, symbol, step, device_at)                                                           \
    HIDDEN report_function divert_##name;                                                          \
    EXPORTED report_function export_##name;                                                        \
    __asm__(".symver export_" #name ", " #symbol "@CUTRACE");                                      \
    HOT_CODE void export_##name(WORDS_5(DECLARED))                                                 \
    {                                                                                              \
        report_function *target = atomic_load_explicit(&unwatched[name], memory_order_relaxed);    \
        (target ?: divert_##name)(WORDS_5(PASSED));                                                \
    }
#include "preload/sources/torch/calls.def"

static void forget_targets(void)
{
    for (size_t i = 0; i < CALL_COUNT; i++) {
        atomic_store(&targets[i], NULL);
        atomic_store(&unwatched[i], NULL);
    }
}

const struct source torch_source = {.after_unload = forget_targets};
