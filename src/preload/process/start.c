// The library's start, and its hooks on unloading, exiting, executing, signal handlers, mlockall
// and getenv.
#include "base/os/shield.h"
#include "base/settings/ranks.h"
#include "preload/hook/abi.h"
#include "preload/hook/lookup.h"
#include "preload/hook/slots.h"
#include "preload/ledger/ledger.h"
#include "preload/process/exec_check.h"
#include "preload/process/memory_lock.h"
#include "preload/process/sanitizers.h"
#include "preload/session/session.h"
#include "preload/sources/nvtx/loader.h"
#include "preload/sources/timing/state.h"
#include "preload/unwind/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *next_definition(_Atomic(void *) *cache, const char *name)
{
    if (!atomic_load(cache)) {
        struct module module = module_defining(name, module_of_cutrace().position);
        atomic_store(cache, module_function(&module, name));
    }
    return atomic_load(cache);
}

static void before_exit(const struct abi_frame *frame)
{
    (void)frame;
    session_before_exit();
}

static void before_exec_of_path(const struct abi_frame *frame)
{
    session_before_exec(path_can_run, as_pointer(frame->words[0]));
}

static void before_exec_of_command(const struct abi_frame *frame)
{
    session_before_exec(command_can_run, as_pointer(frame->words[0]));
}

static void before_certain_exec(const struct abi_frame *frame)
{
    (void)frame;
    session_before_exec(NULL, NULL);
}

// Each stub jumps to what its chooser returns.
#define X(name, before)                                                                            \
    static _Atomic(void *) next_##name;                                                            \
    void *choose_##name(const struct abi_frame *frame);                                            \
    void *choose_##name(const struct abi_frame *frame)                                             \
    {                                                                                              \
        before(frame);                                                                             \
        return next_definition(&next_##name, #name);                                               \
    }
#include "preload/process/exit_calls.def"

// The runtime closes the driver when cuInit fails, and may load it again at another address.
EXPORTED int dlclose(void *handle)
{
    static _Atomic(void *) next;
    int result = ((int (*)(void *))next_definition(&next, "dlclose"))(handle);
    lookup_notice_unloads();
    return result;
}

EXPORTED int mlockall(int flags)
{
    static _Atomic(void *) next;
    return memory_lock_program(next_definition(&next, "mlockall"), flags);
}

// The usual ways to install a handler, glibc's other name for each, and where its argument has it.
#define HANDLER_CALLS(X)                                                                           \
    X(sigaction, __sigaction, handler_in_action)                                                   \
    X(signal, ssignal, as_pointer)                                                                 \
    X(__sysv_signal, sysv_signal, as_pointer)

static void *handler_in_action(uint64_t address)
{
    const struct sigaction *action = as_pointer(address);
    return action ? (void *)action->sa_handler : NULL;
}

static uint64_t install_handler(uint64_t (*install)(int, uint64_t, void *), const void *handler,
                                int number, uint64_t second, void *third)
{
    if (handler == (void *)SIG_DFL || handler == (void *)SIG_IGN)
        return install(number, second, third);
    int saved_errno = errno;
    shield_before_new_handler();
    errno = saved_errno;
    uint64_t result = install(number, second, third);
    shield_after_new_handler();
    return result;
}

// Another tool's dl_iterate_phdr() may come here, during the search for the next definition.
#define DEFINE_HOOK(name, alias, handler_of)                                                       \
    static _Atomic(void *) next_##name;                                                            \
    void glibcs_##name(void) __asm__(#alias);                                                      \
    EXPORTED uint64_t hook_##name(int number, uint64_t second, void *third) __asm__(#name);        \
    uint64_t hook_##name(int number, uint64_t second, void *third)                                 \
    {                                                                                              \
        void *next = !next_##name && shield_is_up() ? (void *)glibcs_##name                        \
                                                    : next_definition(&next_##name, #name);        \
        return install_handler(next, handler_of(second), number, second, third);                   \
    }
HANDLER_CALLS(DEFINE_HOOK)

HOT_DATA static _Atomic(void *) next_getenv;

// NVTX finds its tool through this one variable; see nvtx_loader.h.
EXPORTED RUNS_FIRST char *getenv(const char *name)
{
    char *(*next)(const char *) = next_getenv;
    char *value = next ? next(name) : NULL;
    // Before the constructor it is too early to ask the loader for the real one.
    for (char **entry = next ? NULL : environ; entry && *entry && !value; entry++) {
        char *rest = *name ? after_prefix(*entry, name) : NULL;
        value = rest && *rest == '=' ? rest + 1 : NULL;
    }
    if (!value && is_same_text(name, NVTX_VARIABLE))
        return nvtx_tool_for(name, ABI_CALLER_ORIGIN());
    return value;
}

static void after_fork(void)
{
    shield_after_fork();
    slots_after_fork();
    gpu_after_fork();
    ledger_after_fork();
}

__attribute__((constructor)) static void start_library(int count, char **words)
{
    int saved_errno = errno;
    sanitizers_keep_out();
    ranks_notice_command(count, words);
    session_prepare();
    pthread_atfork(NULL, NULL, after_fork);
    // Found now, because a signal handler or a forked child cannot safely ask the loader.
#define X(name, ...) next_definition(&next_##name, #name);
    HANDLER_CALLS(X)
#include "preload/process/exit_calls.def"
    next_definition(&next_getenv, "getenv");
    lookup_bind_at_startup();
    errno = saved_errno;
}
