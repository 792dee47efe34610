#include "gpu/teardown.h"

#include "gpu/callbacks.h"
#include "gpu/driver.h"
#include "gpu/poller.h"
#include "gpu/reading.h"

#include <sched.h>

// The contexts that this thread's call in flight has paused.
static THREAD_LOCAL bool is_paused_here[MAX_CONTEXTS];

void teardown_before_stream(struct observed_call *observed)
{
    gpu_name_stream(observed->call.words[0], 0);
}

// Which context on a device is the primary one cannot be asked without retaining it, so a call
// that names a device pauses them all.
static void pause_contexts(uint64_t handle, int device)
{
    poller_catch_up();
    gpu_lock();
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        struct context *context = &gpu.contexts[i];
        is_paused_here[i] =
            context->handle && (context->handle == handle || context->device == device);
        context->pauses += is_paused_here[i];
        while (is_paused_here[i] && context->is_being_read) {
            gpu_unlock();
            sched_yield();
            gpu_lock();
        }
    }
    gpu_unlock();
}

static void resume_contexts(bool are_destroyed)
{
    gpu_lock();
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        struct context *context = &gpu.contexts[i];
        if (is_paused_here[i] && are_destroyed && context->handle) {
            reading_mark_unmeasured(context);
            context_forget(context);
        }
        context->pauses -= is_paused_here[i];
        is_paused_here[i] = false;
    }
    gpu_unlock();
    if (are_destroyed)
        callbacks_forget_queued();
}

// NULL for a device that does not exist, which the driver will refuse.
static struct device *device_of(uint64_t word)
{
    return (uint32_t)word < MAX_DEVICES ? &gpu.devices[(uint32_t)word] : NULL;
}

void teardown_before_context(struct observed_call *observed)
{
    pause_contexts(observed->call.words[0], DEVICE_NONE);
}

void teardown_before_green_context(struct observed_call *observed)
{
    uint64_t context = 0;
    if (poller_is_running())
        DRIVER(cuCtxFromGreenCtx, &context, observed->call.words[0]);
    pause_contexts(context, DEVICE_NONE);
}

// Some drivers drop the retains too, so from here on any release may be the last.
void teardown_before_reset(struct observed_call *observed)
{
    struct device *device = device_of(observed->call.words[0]);
    gpu_lock();
    if (device)
        device->known_retains = 0;
    gpu_unlock();
    pause_contexts(0, (int)observed->call.words[0]);
}

// Even a call that fails, as after a sticky error, may have destroyed the context.
void teardown_after(struct observed_call *observed)
{
    (void)observed;
    resume_contexts(true);
}

void teardown_before_release(struct observed_call *observed)
{
    struct device *device = device_of(observed->call.words[0]);
    if (!device)
        return;
    gpu_lock();
    bool may_be_last = device->known_retains <= 1;
    device->known_retains -= device->known_retains > 0;
    // Zero means that nothing was paused. A retain in flight counts as one that is yet to begin.
    observed->memo = may_be_last ? 1 + device->retains_begun - device->retains_in_flight : 0;
    gpu_unlock();
    if (may_be_last)
        teardown_before_reset(observed);
}

void teardown_after_release(struct observed_call *observed)
{
    if (!observed->memo)
        return;
    unsigned flags = 0;
    int is_active = false;
    if (poller_is_running())
        DRIVER(cuDevicePrimaryCtxGetState, observed->call.words[0], &flags, &is_active);
    // If another thread retained it meanwhile, what is active may be a new context.
    gpu_lock();
    bool was_retained = observed->memo != 1 + device_of(observed->call.words[0])->retains_begun;
    gpu_unlock();
    resume_contexts(!is_active || was_retained);
}

void teardown_before_retain(struct observed_call *observed)
{
    struct device *device = device_of(observed->call.words[1]);
    if (!device)
        return;
    gpu_lock();
    device->retains_begun++;
    device->retains_in_flight++;
    gpu_unlock();
}

void teardown_after_retain(struct observed_call *observed)
{
    struct device *device = device_of(observed->call.words[1]);
    if (!device)
        return;
    gpu_lock();
    device->retains_in_flight--;
    device->known_retains += observed->call.succeeded;
    gpu_unlock();
}
