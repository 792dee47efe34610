// The library's start, and its hooks on unloading, exiting and executing.
#include "hook/lookup.h"
#include "hook/modules.h"
#include "hook/slots.h"
#include "record/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#define EXPORTED __attribute__((visibility("default")))

static void *next_definition(_Atomic(void *) *cache, const char *name)
{
    if (!atomic_load(cache)) {
        struct module module = module_defining(name, module_of_cutrace().position);
        atomic_store(cache, module_function(&module, name));
    }
    return atomic_load(cache);
}

// Each stub jumps to what its chooser returns.
#define X(name, before)                                                                            \
    static _Atomic(void *) next_##name;                                                            \
    void *choose_##name(void);                                                                     \
    void *choose_##name(void)                                                                      \
    {                                                                                              \
        before();                                                                                  \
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

// AddressSanitizer's shared runtime refuses to start behind any preload, unless told otherwise.
// Nothing that cutrace exports gets in its way. A program's own definition comes before this one.
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");
__attribute__((no_sanitize("address", "thread"))) const char *sanitizer_options(void)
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
    lookup_bind_at_startup();
    errno = saved_errno;
}
