#include "gpu/observe.h"

#include "gpu/callbacks.h"
#include "gpu/cupti.h"
#include "gpu/graphs.h"
#include "gpu/poller.h"
#include "gpu/teardown.h"
#include "gpu/timing.h"
#include "gpu/waits.h"
#include "record/session.h"

#include <errno.h>

static const struct observer work = {timing_before, timing_after, .only_while_timing = true};

static const struct {
    const char *call;
    struct observer observer;
} observers[] = {
    {"cuInit", {.after = cupti_start_if_asked}},
    {"cuEventRecord", {.after = waits_after_record}},
    {"cuEventRecordWithFlags", {.after = waits_after_record}},
    {"cuEventDestroy", {.before = waits_forget_event}},
    {"cuStreamWaitEvent", {.after = waits_after_stream_wait}},
    {"cuEventSynchronize", {.before = waits_before_event_sync}},
    {"cuStreamSynchronize", {.before = waits_before_stream_sync}},
    {"cuCtxSynchronize", {.before = waits_before_context_sync}},
    {"cuStreamAddCallback", {callbacks_before, .after = callbacks_after}},
    {"cuLaunchHostFunc", {callbacks_before, .after = callbacks_after}},
    {"cuGraphHostNodeGetParams", {.after = callbacks_hide_in_host_node}},
    {"cuGraphNodeGetParams", {.after = callbacks_hide_in_any_node}},
    {"cuGraphInstantiate", {.after = graphs_after_instantiate}},
    {"cuGraphInstantiateWithFlags", {.after = graphs_after_instantiate}},
    {"cuGraphInstantiateWithParams", {.after = graphs_after_instantiate}},
    {"cuGraphExecUpdate", {.after = graphs_after_update}},
    {"cuGraphExecDestroy", {.before = graphs_forget}},
    {"cuStreamDestroy", {.before = teardown_before_stream}},
    {"cuCtxDestroy", {teardown_before_context, .after = teardown_after}},
    {"cuCtxDetach", {teardown_before_context, .after = teardown_after}},
    {"cuGreenCtxDestroy", {teardown_before_green_context, .after = teardown_after}},
    {"cuDevicePrimaryCtxReset", {teardown_before_reset, .after = teardown_after}},
    {"cuDevicePrimaryCtxRelease", {teardown_before_release, .after = teardown_after_release}},
    {"cuDevicePrimaryCtxRetain", {teardown_before_retain, .after = teardown_after_retain}},
};

// A signal handler that calls CUDA must not wait for a lock that its own thread holds.
static THREAD_LOCAL bool is_observing;

const struct observer *observer_for(const struct api_function *function)
{
    session_prepare();
    switch (function->category) {
    case API_CATEGORY_launch:
    case API_CATEGORY_graph_launch:
    case API_CATEGORY_copy:
    case API_CATEGORY_memset:
        // The launch on several devices has several streams, and is deprecated.
        if (strstr(function->name, "MultiDevice"))
            return NULL;
        return session_settings()->gpu == GPU_OFF ? NULL : &work;
    default:
        for (size_t i = 0; i < COUNT_OF(observers); i++)
            if (strcmp(observers[i].call, function->name) == 0)
                return &observers[i].observer;
        return NULL;
    }
}

static void run(void (*step)(struct observed_call *), struct observed_call *observed)
{
    if (!step)
        return;
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    is_observing = true;
    step(observed);
    is_observing = false;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void resume_poller(struct observed_call *observed)
{
    (void)observed;
    poller_resume();
}

void observe_before(struct observed_call *observed)
{
    if (is_observing || !thread_is_attached()) {
        observed->observer = NULL;
        return;
    }
    gpu_prepare();
    if (UNLIKELY(!poller_is_running()))
        run(resume_poller, observed);
    run(observed->observer->before, observed);
}

void observe_after(struct observed_call *observed)
{
    if (observed->observer)
        run(observed->observer->after, observed);
}
