// The hooks on the functions through which PyTorch's caching allocator reports its blocks.
#include "preload/hook/abi.h"
#include "preload/hook/words.h"
#include "preload/session/session.h"
#include "preload/sources/torch/tensors.h"
#include "preload/unwind/modules.h"

#include <errno.h>

enum {
#define X(name, symbol, step) name,
#include "preload/sources/torch/calls.def"
    CALL_COUNT
};

HOT_DATA static _Atomic(void *) targets[CALL_COUNT];
// It changes only after a report has taken the long way.
HOT_DATA static _Atomic enum tensors_mode mode = TENSORS_ON;

static void ignore_call(void)
{
}

static __attribute__((noinline)) void *find_target(size_t call, const char *symbol)
{
    int saved_errno = errno;
    struct module module = module_defining(symbol, module_of_cutrace().position);
    void *target = module_function(&module, symbol);
    atomic_store(&targets[call], target);
    errno = saved_errno;
    return target ?: (void *)ignore_call;
}

static void observe(void (*step)(struct observed_call *), const struct abi_frame *frame)
{
    int saved_errno = errno;
    session_prepare();
    errno = saved_errno;
    bool is_followed = pools_are_followed() && !tensors_are_given_up();
    if (is_followed)
        source_run(
            step, &(struct observed_call){.call.words = frame->words, .origin = abi_origin(frame)});
    atomic_store_explicit(&mode, is_followed ? session_settings()->tensors : TENSORS_OFF,
                          memory_order_relaxed);
}

static ALWAYS_INLINE bool is_dealt_with(bool is_report, const uint64_t *words)
{
    enum tensors_mode now = atomic_load_explicit(&mode, memory_order_relaxed);
    return now == TENSORS_AUTO ? is_report && tensors_pass(words) : now == TENSORS_OFF;
}

// Each stub jumps to what its chooser returns.
#define X(name, symbol, step)                                                                      \
    void *choose_##name(const struct abi_frame *frame);                                            \
    void *choose_##name(const struct abi_frame *frame)                                             \
    {                                                                                              \
        observe(step, frame);                                                                      \
        return atomic_load(&targets[name]) ?: find_target(name, #symbol);                          \
    }
#include "preload/sources/torch/calls.def"

// PyTorch reports each tensor, wanted or not. So what is exported is a short cut past
// the stub. Both functions take five integers at most.
typedef void report_function(WORDS_5(DECLARED));
#define X(name, symbol, step)                                                                      \
    HIDDEN report_function divert_##name;                                                          \
    EXPORTED report_function export_##name;                                                        \
    __asm__(".symver export_" #name ", " #symbol "@CUTRACE");                                      \
    HOT_CODE void export_##name(WORDS_5(DECLARED))                                                 \
    {                                                                                              \
        report_function *target = atomic_load_explicit(&targets[name], memory_order_relaxed);      \
        bool skips = target && is_dealt_with((name) < torch_lack, (uint64_t[]){WORDS_5(PASSED)});  \
        (skips ? target : divert_##name)(WORDS_5(PASSED));                                         \
    }
#include "preload/sources/torch/calls.def"

static void forget_targets(void)
{
    for (size_t i = 0; i < CALL_COUNT; i++)
        atomic_store(&targets[i], NULL);
}

const struct source torch_source = {.after_unload = forget_targets};
