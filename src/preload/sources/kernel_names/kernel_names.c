#include "preload/sources/kernel_names/kernel_names.h"

#include "base/map.h"
#include "preload/driver/driver.h"
#include "preload/sources/source.h"

#include <errno.h>

enum {
    BUCKET_BITS = 13
};

struct kernel {
    uint64_t handle;
    arena_id next;
    _Atomic name_id name;
    _Atomic uint32_t checked_in_epoch;
    _Atomic bool is_library_kernel;
    _Atomic bool was_launched;
};

static _Atomic arena_id buckets[1 << BUCKET_BITS];
_Atomic uint64_t recent_kernels[1 << RECENT_KERNEL_BITS];
HOT_DATA _Atomic uint32_t kernel_epoch;

static _Atomic arena_id *bucket_of(uint64_t handle)
{
    return &buckets[handle * GOLDEN_RATIO >> (64 - BUCKET_BITS)];
}

static ALWAYS_INLINE struct kernel *find(uint64_t handle)
{
    for (arena_id id = atomic_load_explicit(bucket_of(handle), memory_order_acquire); id;) {
        struct kernel *kernel = arena_at(id);
        if (kernel->handle == handle)
            return kernel;
        id = kernel->next;
    }
    return NULL;
}

static void update(struct kernel *kernel, name_id name, bool is_library_kernel, uint32_t as_of)
{
    if (atomic_exchange(&kernel->name, name) != name) {
        atomic_store(&kernel->was_launched, false);
        atomic_store(kernel_recent_place(kernel->handle), 0);
        atomic_store(kernel_recent_place(kernel_name_key(kernel->handle)), 0);
    }
    atomic_store(&kernel->is_library_kernel, is_library_kernel);
    atomic_store(&kernel->checked_in_epoch, as_of);
}

static void remember(uint64_t handle, name_id name, bool is_library_kernel, uint32_t as_of)
{
    struct kernel *kernel = find(handle);
    if (kernel) {
        update(kernel, name, is_library_kernel, as_of);
        return;
    }
    arena_id id = arena_allocate(sizeof *kernel);
    if (!id)
        return;
    kernel = arena_at(id);
    kernel->handle = handle;
    update(kernel, name, is_library_kernel, as_of);
    arena_id head = atomic_load(bucket_of(handle));
    do
        kernel->next = head;
    while (!atomic_compare_exchange_weak(bucket_of(handle), &head, id));
}

static void after_finding(struct observed_call *observed)
{
    const uint64_t *handle = as_pointer(observed->call.words[0]);
    const char *name = as_pointer(observed->call.words[2]);
    if (observed->call.succeeded && handle && name)
        remember(*handle, names_add(name), observed_function(observed) == API_cuLibraryGetKernel,
                 atomic_load(&kernel_epoch));
}

// Handles may be reused from here on, so each is checked with the driver at its next use.
static void after_unloading(struct observed_call *observed)
{
    if (observed->call.succeeded)
        atomic_fetch_add(&kernel_epoch, 1);
}

static const char *ask_driver(uint64_t handle, bool is_library_kernel)
{
    const char *name = NULL;
    int result = is_library_kernel ? DRIVER(cuKernelGetName, &name, handle)
                                   : DRIVER(cuFuncGetName, &name, handle);
    return result == CUDA_SUCCESS ? name : NULL;
}

// Either kind of handle can be launched, and each getter refuses the other kind. A driver before
// 12.3 has neither getter; the name that the program asked for then stands.
static __attribute__((noinline)) name_id check_with_driver(uint64_t handle,
                                                           const struct kernel *known)
{
    int saved_errno = errno;
    uint32_t as_of = atomic_load(&kernel_epoch);
    bool is_library_kernel = known && atomic_load(&known->is_library_kernel);
    const char *text = ask_driver(handle, is_library_kernel);
    if (!text) {
        is_library_kernel = !is_library_kernel;
        text = ask_driver(handle, is_library_kernel);
    }
    name_id name = known ? atomic_load(&known->name) : 0;
    if (text)
        name = names_add(text);
    remember(handle, name, is_library_kernel, as_of);
    errno = saved_errno;
    return name;
}

static ALWAYS_INLINE name_id name_of(const struct kernel *known, uint64_t handle, bool was_accepted)
{
    bool is_current =
        known && atomic_load_explicit(&known->checked_in_epoch, memory_order_acquire) ==
                     atomic_load_explicit(&kernel_epoch, memory_order_relaxed);
    if (UNLIKELY(!is_current) && was_accepted && handle)
        return check_with_driver(handle, known);
    return known ? atomic_load_explicit(&known->name, memory_order_relaxed) : 0;
}

static void make_recent(uint64_t handle, name_id name, uint32_t as_of)
{
    atomic_store_explicit(kernel_recent_place(handle),
                          (uint64_t)kernel_tag(handle, as_of) << 32 | name, memory_order_release);
}

name_id kernel_name(uint64_t handle, bool was_accepted)
{
    uint32_t as_of = atomic_load(&kernel_epoch);
    name_id name = kernel_recall(kernel_name_key(handle));
    if (!name && (name = name_of(find(handle), handle, was_accepted)) && was_accepted)
        make_recent(kernel_name_key(handle), name, as_of);
    return name;
}

struct launched_kernel kernel_launched(uint64_t handle)
{
    uint32_t as_of = atomic_load(&kernel_epoch);
    struct kernel *known = find(handle);
    name_id name = name_of(known, handle, true);
    make_recent(handle, name, as_of);
    known = known ?: find(handle);
    bool is_first = known && !atomic_load_explicit(&known->was_launched, memory_order_relaxed);
    if (UNLIKELY(is_first))
        atomic_store(&known->was_launched, true);
    return (struct launched_kernel){name, is_first};
}

static void after_getting_function(struct observed_call *observed)
{
    if (!observed->call.succeeded)
        return;
    const uint64_t *function = as_pointer(observed->call.words[0]);
    uint64_t kernel = observed->call.words[1];
    uint32_t as_of = atomic_load(&kernel_epoch);
    name_id name = kernel_name(kernel, true);
    if (!function || !name)
        return;
    remember(*function, name, false, as_of);
    make_recent(kernel_alias_key(*function, kernel), name, as_of);
}

uint32_t kernel_attribute(uint64_t handle, int attribute, int device)
{
    const struct kernel *known = find(handle);
    int value = 0;
    if (known && atomic_load(&known->is_library_kernel))
        DRIVER(cuKernelGetAttribute, &value, attribute, handle, device);
    else
        DRIVER(cuFuncGetAttribute, &value, attribute, handle);
    return (uint32_t)value;
}

int kernel_param_layout(uint64_t handle, unsigned position, uint64_t *offset, uint64_t *size)
{
    const struct kernel *known = find(handle);
    return known && atomic_load(&known->is_library_kernel)
               ? DRIVER(cuKernelGetParamInfo, handle, position, offset, size)
               : DRIVER(cuFuncGetParamInfo, handle, position, offset, size);
}

static const struct observer *observer_for(const struct api_function *function)
{
    if (function->effect == API_FINDS_FUNCTION)
        return OBSERVER(.after = after_finding);
    switch (function->base) {
    case API_cuKernelGetFunction:
        return OBSERVER(.after = after_getting_function);
    case API_cuModuleUnload:
    case API_cuLibraryUnload:
    case API_cuCtxDestroy:
    case API_cuCtxDetach:
    case API_cuDevicePrimaryCtxReset:
    case API_cuDevicePrimaryCtxRelease:
        return OBSERVER(.after = after_unloading);
    default:
        return NULL;
    }
}

const struct source kernel_names_source = {.observer_for = observer_for};
