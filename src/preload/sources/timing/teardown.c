#include "preload/sources/timing/teardown.h"

#include "base/os/clock.h"
#include "preload/driver/driver.h"
#include "preload/session/own_thread.h"
#include "preload/sources/callbacks/callbacks.h"
#include "preload/sources/graphs/graphs.h"
#include "preload/sources/timing/poller/poller.h"
#include "preload/sources/timing/poller/reading.h"

// A poller that stays in one driver call for this long is blocked by the program, so waiting any
// longer could deadlock.
#define PATIENCE_NS NS_PER_SECOND

// The contexts that this thread's call in flight has paused.
static THREAD_LOCAL bool is_paused_here[MAX_CONTEXTS];

static void before_destroying_stream(struct observed_call *observed)
{
    gpu_name_stream(observed->call.words[0], 0);
}

// The runtime can retain a primary context through an export table, unseen. So any context that the
// program did not create is taken to be primary.
static bool is_primary_of(const struct context *context, uint8_t device)
{
    return context->device == device && !map_get(&gpu.made_contexts, context->handle);
}

// Pauses the context with this handle, and the primary context of this device.
static void pause_contexts(uint64_t handle, uint8_t device)
{
    graphs_before_teardown(handle, device);
    poller_catch_up();
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    gpu_lock();
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        struct context *context = &gpu.contexts[i];
        is_paused_here[i] =
            context->handle && (context->handle == handle || is_primary_of(context, device));
        if (!is_paused_here[i])
            continue;
        context->pauses++;
        atomic_store(&context->is_off_limits, true);
        while (context->is_being_read && clock_now_ns() < deadline_ns) {
            gpu_unlock();
            nap_briefly();
            gpu_lock();
        }
    }
    gpu_unlock();
}

static void resume_contexts(bool are_destroyed)
{
    struct buffer gaps = {0};
    gpu_lock();
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        struct context *context = &gpu.contexts[i];
        if (is_paused_here[i] && are_destroyed && context->handle) {
            reading_list_unmeasured(context, &gaps);
            callbacks_forget_queued(context->handle);
            context_forget(context);
        }
        context->pauses -= is_paused_here[i];
        is_paused_here[i] = false;
    }
    gpu_unlock();
    reading_emit_gaps(&gaps);
}

static void note_made(const struct observed_call *observed, uint8_t device)
{
    if (!observed->call.succeeded)
        return;
    gpu_lock();
    map_put(&gpu.made_contexts, observed_value(observed, 0), device + 1U);
    gpu_unlock();
}

// Returns the device that was noted for it.
static uint8_t forget_made(uint64_t handle)
{
    gpu_lock();
    uint8_t device = device_or_none(map_get(&gpu.made_contexts, handle) - 1);
    map_remove(&gpu.made_contexts, handle);
    gpu_unlock();
    return device;
}

static void after_creating_context(struct observed_call *observed)
{
    note_made(observed, DEVICE_NONE);
}

static void before_destroying_context(struct observed_call *observed)
{
    pause_contexts(observed->call.words[0], DEVICE_NONE);
    forget_made(observed->call.words[0]);
}

// Some drivers drop the retains too, so from here on any release may be the last.
static void before_reset(struct observed_call *observed)
{
    uint8_t device = device_or_none(observed->call.words[0]);
    gpu_lock();
    gpu.devices[device].known_retains = 0;
    gpu_unlock();
    pause_contexts(0, device);
}

// Even a call that fails, as after a sticky error, may have destroyed the context.
static void after_destroying(struct observed_call *observed)
{
    (void)observed;
    resume_contexts(true);
}

// Only the last release of a primary context destroys it. If this may be the last, `memo` gets the
// device in its low byte, and above that one more than the count of retains that have returned.
static void before_release_of(uint8_t ordinal, struct observed_call *observed)
{
    struct device *device = &gpu.devices[ordinal];
    gpu_lock();
    bool may_be_last = device->known_retains <= 1;
    device->known_retains -= device->known_retains > 0;
    uint64_t retains_ended = device->retains_begun - device->retains_in_flight;
    gpu_unlock();
    if (!may_be_last || ordinal == DEVICE_NONE)
        return;
    observed->memo = (retains_ended + 1) << 8 | ordinal;
    pause_contexts(0, ordinal);
}

static void before_release(struct observed_call *observed)
{
    before_release_of(device_or_none(observed->call.words[0]), observed);
}

// A green context holds a retain of the primary one.
static void before_destroying_green_context(struct observed_call *observed)
{
    before_release_of(forget_made(observed->call.words[0]), observed);
}

static void after_release(struct observed_call *observed)
{
    if (!observed->memo)
        return;
    uint8_t ordinal = (uint8_t)observed->memo;
    unsigned flags = 0;
    int is_active = false;
    if (poller_is_running())
        DRIVER(cuDevicePrimaryCtxGetState, ordinal, &flags, &is_active);
    // If another thread retained it meanwhile, what is active may be a new context.
    gpu_lock();
    bool was_retained = observed->memo >> 8 != gpu.devices[ordinal].retains_begun + 1;
    gpu_unlock();
    resume_contexts(!is_active || was_retained);
}

static bool creates_green_context(const struct observed_call *observed)
{
    return observed_function(observed) == API_cuGreenCtxCreate;
}

static uint8_t retained_device(const struct observed_call *observed)
{
    return device_or_none(observed->call.words[creates_green_context(observed) ? 2 : 1]);
}

static void before_retain(struct observed_call *observed)
{
    struct device *device = &gpu.devices[retained_device(observed)];
    gpu_lock();
    device->retains_begun++;
    device->retains_in_flight++;
    gpu_unlock();
}

static void after_retain(struct observed_call *observed)
{
    struct device *device = &gpu.devices[retained_device(observed)];
    gpu_lock();
    device->retains_in_flight--;
    device->known_retains += observed->call.succeeded;
    gpu_unlock();
    if (creates_green_context(observed))
        note_made(observed, retained_device(observed));
}

const struct observer *teardown_observer_for(const struct api_function *function)
{
    switch (function->base) {
    case API_cuStreamDestroy:
        return OBSERVER(.before = before_destroying_stream);
    case API_cuCtxCreate:
    case API_cuGLCtxCreate:
    case API_cuVDPAUCtxCreate:
        return OBSERVER(.after = after_creating_context);
    case API_cuCtxDestroy:
    case API_cuCtxDetach:
        return OBSERVER(before_destroying_context, .after = after_destroying);
    case API_cuGreenCtxDestroy:
        return OBSERVER(before_destroying_green_context, .after = after_release);
    case API_cuDevicePrimaryCtxRetain:
    case API_cuGreenCtxCreate:
        return OBSERVER(before_retain, .after = after_retain);
    case API_cuDevicePrimaryCtxReset:
        return OBSERVER(before_reset, .after = after_destroying);
    case API_cuDevicePrimaryCtxRelease:
        return OBSERVER(before_release, .after = after_release);
    default:
        return NULL;
    }
}
