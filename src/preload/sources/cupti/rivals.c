#include "preload/sources/cupti/rivals.h"

#include "base/os/shield.h"
#include "preload/hook/abi.h"
#include "preload/sources/cupti/cupti.h"
#include "preload/unwind/modules.h"

#include <errno.h>
#include <stdlib.h>

enum {
    CUPTI_IS_NOT_INITIALIZED = 15
};

static _Atomic bool was_seen;

// Nsight's tools come in through the driver, each with a CUPTI of its own.
bool rival_was_seen(void)
{
    return atomic_load(&was_seen) || getenv("CUDA_INJECTION64_PATH");
}

// cutrace's own calls come from behind the shield.
static void notice(void)
{
    int saved_errno = errno;
    if (!shield_is_up()) {
        atomic_store(&was_seen, true);
        cupti_give_way();
    }
    errno = saved_errno;
}

void rival_check_lookup(const char *name)
{
#define X(function)                                                                                \
    if (strcmp(name, #function) == 0)                                                              \
        notice();
#include "preload/sources/cupti/rival_calls.def"
}

static int refuse(void)
{
    return CUPTI_IS_NOT_INITIALIZED;
}

// With two releases of CUPTI loaded, the caller gets the one that it was linked with.
static void *definition_for(const char *name, const void *return_address)
{
    struct module caller = module_holding(return_address);
    struct module first = module_defining(name, module_of_cutrace().position);
    for (struct module each = first; each.position; each = module_defining(name, each.position))
        if (each.position == caller.position || module_needs(&caller, &each))
            return module_function(&each, name);
    return module_function(&first, name) ?: (void *)refuse;
}

// Each stub jumps to what its chooser returns.
#define X(name)                                                                                    \
    void *choose_export_##name(const struct abi_frame *frame);                                     \
    void *choose_export_##name(const struct abi_frame *frame)                                      \
    {                                                                                              \
        notice();                                                                                  \
        return definition_for(#name, frame->return_address);                                       \
    }
#include "preload/sources/cupti/rival_calls.def"
