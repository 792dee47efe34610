// Tells the shield of each signal handler that the program installs.
#include "base/os/shield.h"
#include "preload/process/start.h"
#include "preload/unwind/modules.h"

#include <errno.h>
#include <signal.h>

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
                                                    : module_next_definition(&next_##name, #name); \
        return install_handler(next, handler_of(second), number, second, third);                   \
    }
HANDLER_CALLS(DEFINE_HOOK)

void signal_hooks_start(void)
{
#define FIND_NEXT(name, ...) module_next_definition(&next_##name, #name);
    HANDLER_CALLS(FIND_NEXT)
}
