#include "preload/hook/observers.h"

#include "base/os/shield.h"
#include "preload/driver/driver.h"
#include "preload/hook/lookup.h"
#include "preload/session/session.h"
#include "preload/session/thread.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/memory/calls.h"
#include "preload/sources/timing/observe.h"

#include <errno.h>

static void after_init(struct observed_call *observed)
{
    driver_describe();
    if (observed->call.succeeded)
        driver_describe_devices();
}

static void after_lookup(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    if (observed->call.succeeded)
        lookup_substitute(as_pointer(words[0]), as_pointer(words[1]));
}

static void after_finding_kernel(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    if (observed->call.succeeded)
        kernel_names_learn(as_pointer(words[0]), as_pointer(words[2]),
                           observed_function(observed) == API_cuLibraryGetKernel);
}

static void after_aliasing_kernel(struct observed_call *observed)
{
    if (observed->call.succeeded)
        kernel_names_alias(as_pointer(observed->call.words[0]), observed->call.words[1]);
}

static void after_unload(struct observed_call *observed)
{
    if (observed->call.succeeded)
        kernel_names_doubt_all();
}

static void after_beginning_capture(struct observed_call *observed)
{
    if (observed->call.succeeded)
        capture_notice_begin();
}

// After a failure it may still be open.
static void after_ending_capture(struct observed_call *observed)
{
    if (observed->call.succeeded)
        capture_notice_end();
}

// Even if the call fails: all that it does is tell a profiler.
static void set_window(struct observed_call *observed)
{
    struct pool *pool = session_pool();
    bool opens = observed_function(observed) == API_cuProfilerStart;
    if (!pool || session_settings()->start.mode != START_PROFILER)
        return;
    // A second start must not put off the end that the first one set.
    if (opens != schedule_is_on(&pool->header.schedule))
        schedule_set(&pool->header.schedule, opens, clock_read_both(), 0);
    if (opens)
        atomic_store(&gpu_gate_is_open, true);
}

static const struct observer *own_observer_for(const struct api_function *function)
{
    static const struct {
        const char *call;
        struct observer observer;
    } own[] = {
        {"cuInit", {.after = after_init}},
        {"cuProfilerStart", {.after = set_window}},
        {"cuProfilerStop", {.after = set_window}},
        {"cuGetProcAddress", {.after = after_lookup}},
        {"cuModuleGetFunction", {.after = after_finding_kernel}},
        {"cuLibraryGetKernel", {.after = after_finding_kernel}},
        {"cuKernelGetFunction", {.after = after_aliasing_kernel}},
        {"cuModuleUnload", {.after = after_unload}},
        {"cuLibraryUnload", {.after = after_unload}},
        {"cuCtxDestroy", {.after = after_unload}},
        {"cuCtxDetach", {.after = after_unload}},
        {"cuDevicePrimaryCtxReset", {.after = after_unload}},
        {"cuDevicePrimaryCtxRelease", {.after = after_unload}},
        {"cuStreamBeginCapture", {.after = after_beginning_capture}},
        {"cuStreamBeginCaptureToGraph", {.after = after_beginning_capture}},
        {"cuStreamEndCapture", {.after = after_ending_capture}},
    };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (strcmp(own[i].call, function->name) == 0)
            return &own[i].observer;
    return NULL;
}

const _Atomic bool *observers_find(const struct api_function *function, struct observers *out)
{
    HOT_DATA static _Atomic bool always = true, never = false;
    session_prepare();
    *out = (struct observers){
        {own_observer_for(function), gpu_observer_for(function), memory_observer_for(function)}};
    const _Atomic bool *gate = &never;
    for (size_t i = 0; i < OBSERVER_SOURCES; i++)
        if (out->each[i])
            gate = gate == &never && out->each[i]->gate ? out->each[i]->gate : &always;
    // call.c runs this function's observers itself.
    return function == &api_functions[API_cuKernelGetFunction] ? &never : gate;
}

static bool is_admitted(const struct observer *observer, enum observer_source source)
{
    if (!observer || (observer->gate && !atomic_load(observer->gate)))
        return false;
    if (source == OBSERVER_OF_GPU)
        return gpu_admit_thread();
    return source == OBSERVER_OF_HOOK || session_pool();
}

static bool changes_ledger(const struct observers *observers, unsigned taking_part)
{
    return (taking_part >> OBSERVER_OF_MEMORY & 1) &&
           !observers->each[OBSERVER_OF_MEMORY]->only_looks;
}

// No signal handler runs behind the shield, so a call from there is a library's that cutrace uses.
unsigned observers_before(const struct observers *observers, struct observed_call *observed)
{
    if (shield_is_up())
        return 0;
    unsigned taking_part = 0;
    int saved_errno = errno;
    // The device's timing comes last here and first afterwards, so that it holds only the call.
    static const uint8_t order[] = {OBSERVER_OF_HOOK, OBSERVER_OF_MEMORY, OBSERVER_OF_GPU};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        observed->observer = observers->each[order[i]];
        if (!is_admitted(observed->observer, order[i]))
            continue;
        taking_part |= 1U << order[i];
        if (observed->observer->before)
            observed->observer->before(observed);
    }
    if (changes_ledger(observers, taking_part))
        thread_begin_change(observed->origin.sp);
    errno = saved_errno;
    return taking_part;
}

void observers_after(const struct observers *observers, unsigned taking_part,
                     struct observed_call *observed)
{
    if (!taking_part)
        return;
    int saved_errno = errno;
    for (size_t source = 0; source < OBSERVER_SOURCES; source++) {
        observed->observer = observers->each[source];
        if ((taking_part >> source & 1) && observed->observer->after)
            observed->observer->after(observed);
    }
    if (changes_ledger(observers, taking_part))
        thread_end_change(observed->origin.sp);
    errno = saved_errno;
}

void observers_run(void (*step)(struct observed_call *), struct observed_call *observed)
{
    if (shield_is_up() || !session_pool())
        return;
    int saved_errno = errno;
    step(observed);
    errno = saved_errno;
}
