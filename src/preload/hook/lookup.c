#include "preload/hook/lookup.h"

#include "base/os/peek.h"
#include "preload/driver/driver.h"
#include "preload/hook/slots.h"
#include "preload/sources/hot_path.h"
#include "preload/unwind/capture.h"
#include "preload/unwind/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

typedef void *dlsym_function(void *handle, const char *name);

static _Atomic(dlsym_function *) glibc_dlsym;
static _Atomic(dlsym_function *) next_dlsym; // Another preload's hook, or else glibc's.
static _Atomic unsigned startup_module_count = UINT32_MAX;

// This clears the thread's dlerror, as the dlsym that it precedes would.
RUNS_FIRST static void find_dlsym(void)
{
    if (next_dlsym)
        return;
    dlsym_function *found = dlvsym(RTLD_NEXT, "dlsym", OLDEST_DLSYM_VERSION);
    glibc_dlsym = found;
    next_dlsym = found(RTLD_NEXT, "dlsym");
}

// glibc_dlsym takes its caller from the return address, so the call must not become a jump.
static __attribute__((noinline)) void *look_up_as_cutrace(void *handle, const char *name)
{
    void *volatile found = glibc_dlsym(handle, name);
    return found;
}

static bool is_driver_function(const char *name, const void *address)
{
    struct module module = address ? module_holding(address) : (struct module){0};
    return module.is_traced && module_function(&module, name) == address;
}

static void *look_up_in_dependencies(const struct module *module, const char *name)
{
    void *handle = module->position > 1 ? dlopen(module->path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        return NULL;
    void *found = glibc_dlsym(handle, name);
    dlclose(handle);
    return found;
}

// RTLD_DEFAULT and RTLD_NEXT depend on the caller, and glibc cannot be asked on another's behalf.
// This works out its answer where it can. Any doubt gives NULL, and then glibc itself answers.
static void *predict(void *handle, const char *name, const void *return_address)
{
    struct module caller = module_holding(return_address);
    if (handle == RTLD_DEFAULT)
        return look_up_as_cutrace(RTLD_DEFAULT, name) ?: look_up_in_dependencies(&caller, name);
    if (!caller.position)
        return NULL;
    if (caller.position > startup_module_count)
        return look_up_in_dependencies(&caller, name);
    struct module next = module_defining(name, caller.position);
    void *found = look_up_as_cutrace(RTLD_NEXT, name);
    return found == module_function(&next, name) ? found : NULL;
}

// Both of these are entered in place of dlsym, with the caller's return address.
static void *wrap_prediction(void *handle, const char *name)
{
    int saved_errno = errno;
    void *found = predict(handle, name, __builtin_return_address(0));
    errno = saved_errno;
    return found ? slots_wrap(name, found) : NULL;
}

static void *wrap_from_handle(void *handle, const char *name)
{
    // A later preload's dlsym may answer with its own version of the driver's function.
    bool is_driver = is_driver_function(name, glibc_dlsym(handle, name));
    void *found = next_dlsym(handle, name);
    return is_driver && found && !slots_is_stub(found) ? slots_wrap(name, found) : found;
}

// ctypes looks mlockall up in libc's own handle, which bypasses any preload. If another preload has
// the function, it may be the one that asks, and must get the real one.
static void *wrap_mlockall(void *handle, const char *name)
{
    void *found = next_dlsym(handle, name);
    struct module own = module_of_cutrace(), next = module_defining(name, own.position);
    return found && found == module_function(&next, name) ? module_function(&own, name) : found;
}

static void *wrap_jax(void *handle, const char *name)
{
    return jax_wrap_entry_point(next_dlsym(handle, name));
}

// Forgets the addresses in any module that has been unloaded.
static void notice_unloads(void)
{
    static _Atomic uint64_t noticed;
    uint64_t count = module_unload_count();
    if (atomic_load(&noticed) == count)
        return;
    slots_forget_unloaded();
    driver_forget_functions();
    sources_after_unload();
    stack_notice_unload();
    atomic_store(&noticed, count);
}

// The runtime closes the driver when cuInit fails, and may load it again at another address.
EXPORTED int dlclose(void *handle)
{
    static _Atomic(void *) next;
    int result = ((int (*)(void *))module_next_definition(&next, "dlclose"))(handle);
    notice_unloads();
    return result;
}

static __attribute__((noinline)) void *choose_for_driver_name(const struct abi_frame *frame)
{
    // A library loaded with RTLD_DEEPBIND can close the driver without our dlclose seeing it.
    notice_unloads();
    void *handle = as_pointer(frame->words[0]);
    const char *name = as_pointer(frame->words[1]);
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return wrap_from_handle;
    int saved_errno = errno;
    bool is_driver = is_driver_function(name, predict(handle, name, frame->return_address));
    errno = saved_errno;
    return is_driver ? (void *)wrap_prediction : (void *)next_dlsym;
}

// The dlsym stub jumps to whatever this returns.
void *choose_dlsym(const struct abi_frame *frame);
RUNS_FIRST void *choose_dlsym(const struct abi_frame *frame)
{
    find_dlsym();
    const char *name = as_pointer(frame->words[1]);
    void *handle = as_pointer(frame->words[0]);
    bool is_of_handle = handle != RTLD_DEFAULT && handle != RTLD_NEXT && name;
    if (is_of_handle && is_same_text(name, "mlockall"))
        return wrap_mlockall;
    if (is_of_handle && is_same_text(name, JAX_ENTRY_POINT))
        return wrap_jax;
    if (name && after_prefix(name, "cupti"))
        rival_check_lookup(name);
    return api_is_traced_name(name) ? choose_for_driver_name(frame) : (void *)next_dlsym;
}

static void after_get_proc_address(struct observed_call *observed)
{
    const char *name = as_pointer(observed->call.words[0]);
    void **function = as_pointer(observed->call.words[1]);
    if (!observed->call.succeeded || !name || !function || !*function || slots_is_stub(*function))
        return;
    // The version and flags that were asked for select among signatures in ways that only the
    // driver knows. The address says which one it chose.
    struct module module = module_holding(*function);
    const char *symbol = module_name_of(&module, *function, name);
    if (api_is_traced_name(symbol)) {
        *function = slots_wrap(symbol, *function);
        return;
    }
    // No signature can be assumed, except that every form of the look-up itself starts alike.
    bool is_lookup = strcmp(name, "cuGetProcAddress") == 0;
    *function = slots_wrap_as(is_lookup ? API_cuGetProcAddress : API_UNKNOWN, name, *function);
}

static const struct observer *observer_for(const struct api_function *function)
{
    return function->base == API_cuGetProcAddress ? OBSERVER(.after = after_get_proc_address)
                                                  : NULL;
}

// It records nothing, but needs a step after a call as the sources do.
const struct source lookup_source = {.observer_for = observer_for};

void lookup_bind_at_startup(void)
{
    startup_module_count = module_count();
    struct module driver = module_of_driver();
    if (!driver.position)
        return;
    find_dlsym();
    bool is_global = look_up_as_cutrace(RTLD_NEXT, "cuInit") != NULL;
    for (enum api_id id = 0; is_global && id < API_FUNCTION_COUNT; id++) {
        // A look-up that fails would call the program's malloc.
        const char *symbol = api_functions[id].symbol;
        void *target =
            module_function(&driver, symbol) ? look_up_as_cutrace(RTLD_NEXT, symbol) : NULL;
        if (target)
            slots_bind_export(id, target);
    }
    dlerror();
}
