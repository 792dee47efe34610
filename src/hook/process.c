// The library's start, and its hooks on unloading, exiting, executing and getenv.
#include "hook/exec_check.h"
#include "hook/lookup.h"
#include "hook/slots.h"
#include "record/session.h"
#include "stack/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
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

static void before_exec_of_descriptor(const struct abi_frame *frame)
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
#include "hook/process_calls.def"

// The runtime closes the driver when cuInit fails, and may load it again at another address.
EXPORTED int dlclose(void *handle)
{
    static _Atomic(void *) next;
    int result = ((int (*)(void *))next_definition(&next, "dlclose"))(handle);
    lookup_notice_unloads();
    return result;
}

HOT_DATA static _Atomic(void *) next_getenv;

// The rest of `text` if it starts with `prefix`, or NULL.
RUNS_FIRST static ALWAYS_INLINE char *after_prefix(const char *text, const char *prefix)
{
    for (; *prefix && *text == *prefix; prefix++)
        text++;
    return *prefix ? NULL : (char *)text;
}

// NVTX finds its tool through this one variable; see nvtx.c.
EXPORTED RUNS_FIRST char *getenv(const char *name)
{
    char *(*next)(const char *) = next_getenv;
    char *value = next ? next(name) : NULL;
    // Before the constructor it is too early to ask the loader for the real one.
    for (char **entry = next ? NULL : environ; entry && *entry && !value; entry++) {
        char *rest = *name ? after_prefix(*entry, name) : NULL;
        value = rest && *rest == '=' ? rest + 1 : NULL;
    }
    const char *rest = value ? NULL : after_prefix(name, "NVTX_INJECTION64_PATH");
    return rest && !*rest ? "libcutrace.so" : value;
}

// AddressSanitizer's shared runtime refuses to start behind any preload, unless told otherwise.
// Nothing that cutrace exports gets in its way. A program's own definition comes before this one.
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");
RUNS_FIRST const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}

__attribute__((constructor)) static void start_library(void)
{
    int saved_errno = errno;
    session_prepare();
    pthread_atfork(NULL, NULL, slots_after_fork);
    // Found now, because a signal handler or a forked child cannot safely ask the loader.
#define X(name, before) next_definition(&next_##name, #name);
#include "hook/process_calls.def"
    next_definition(&next_getenv, "getenv");
    lookup_bind_at_startup();
    errno = saved_errno;
}
