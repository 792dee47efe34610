#include "preload/sources/jax/jax.h"

#include "base/os/shield.h"
#include "preload/hook/abi.h"
#include "preload/session/session.h"
#include "preload/sources/jax/arrays.h"
#include "preload/sources/pools/pools.h"
#include "preload/unwind/modules.h"

#include <errno.h>

const struct pjrt_table *pjrt_plugin;
static struct pjrt_table hooked;
static const struct pjrt_table *(*_Atomic entry_point)(void);

static void run(void (*step)(struct jax_call *), struct jax_call *call)
{
    if (!step || shield_is_up() || !session_pool() || !pools_are_followed())
        return;
    int saved_errno = errno;
    step(call);
    errno = saved_errno;
}

static bool is_release(unsigned function)
{
    return function == PJRT_BUFFER_DESTROY || function == PJRT_BUFFER_DELETE;
}

// clang-format off
#define HOOKS(X) \
    X(PJRT_BUFFER_FROM_HOST, arrays_before_making, arrays_after_making) \
    X(PJRT_BUFFER_COPY_TO_DEVICE, arrays_before_making, arrays_after_making) \
    X(PJRT_BUFFER_COPY_TO_MEMORY, arrays_before_making, arrays_after_making) \
    X(PJRT_LOADED_EXECUTE, arrays_before_making, arrays_after_making) \
    X(PJRT_BUFFER_DESTROY, arrays_before_release, arrays_after_release) \
    X(PJRT_BUFFER_DELETE, arrays_before_release, arrays_after_release) \
    X(PJRT_DEVICE_MEMORY, NULL, arrays_after_own_reading) \
    X(PJRT_LOADED_DESTROY, arrays_forget_executable, NULL) \
    X(PJRT_CLIENT_DESTROY, arrays_forget_devices, NULL)
// clang-format on

#define X(function, before, after)                                                                 \
    static uint64_t hook_##function(uint64_t *words)                                               \
    {                                                                                              \
        if (is_release(function) && !arrays_may_release(words))                                    \
            return pjrt_plugin->functions[function](words);                                        \
        struct jax_call call = {function, words, .observed.origin = ABI_CALLER_ORIGIN()};          \
        run(before, &call);                                                                        \
        call.error = pjrt_plugin->functions[function](words);                                      \
        run(after, &call);                                                                         \
        return call.error;                                                                         \
    }
HOOKS(X)
#undef X

static void hook_table(void)
{
    const struct pjrt_table *table = entry_point();
    if (!table || table->size > sizeof hooked ||
        table->size <= offsetof(struct pjrt_table, functions[PJRT_BUFFER_COPY_TO_MEMORY]) ||
        table->major || table->minor < PJRT_OLDEST_MINOR) {
        pools_give_up(POOL_OF_JAX);
        return;
    }
    memcpy(&hooked, table, table->size);
#define X(function, before, after) hooked.functions[function] = hook_##function;
    HOOKS(X)
#undef X
    pjrt_plugin = table;
}

static const struct pjrt_table *get_table(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct pjrt_table *table = entry_point();
    run_once(&once, hook_table);
    return table && table == pjrt_plugin ? &hooked : table;
}

void *jax_wrap_entry_point(void *found)
{
    int saved_errno = errno;
    session_prepare();
    const char *path = found ? module_holding(found).path : NULL;
    const struct pjrt_table *(*known)(void) = NULL;
    bool is_wanted =
        path && strstr(path, "xla_cuda") && pools_are_followed() &&
        (atomic_compare_exchange_strong(&entry_point, &known, found) || known == found);
    errno = saved_errno;
    return is_wanted ? (void *)get_table : found;
}

const struct source jax_source = {.after_fork = arrays_after_fork};
