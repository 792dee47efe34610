#include "preload/sources/timing/observe.h"

#include "preload/session/session.h"
#include "preload/sources/callbacks/callbacks.h"
#include "preload/sources/cupti/cupti.h"
#include "preload/sources/dla/tasks.h"
#include "preload/sources/graphs/graphs.h"
#include "preload/sources/timing/poller/poller.h"
#include "preload/sources/timing/teardown.h"
#include "preload/sources/timing/timing.h"
#include "preload/sources/waits/waits.h"

static const struct observer work = {timing_before, timing_after, .gate = &gpu_gate_is_open};
static const struct observer dla_task = {dla_tasks_before_submitting, timing_after,
                                         .gate = &gpu_gate_is_open};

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
    {"cuCtxCreate", {.after = teardown_after_creating_context}},
    {"cuGLCtxCreate", {.after = teardown_after_creating_context}},
    {"cuVDPAUCtxCreate", {.after = teardown_after_creating_context}},
    {"cuCtxDestroy", {teardown_before_context, .after = teardown_after}},
    {"cuCtxDetach", {teardown_before_context, .after = teardown_after}},
    {"cuGreenCtxDestroy", {teardown_before_green_context, .after = teardown_after_release}},
    {"cuGreenCtxCreate", {teardown_before_retain, .after = teardown_after_retain}},
    {"cuDevicePrimaryCtxReset", {teardown_before_reset, .after = teardown_after}},
    {"cuDevicePrimaryCtxRelease", {teardown_before_release, .after = teardown_after_release}},
    {"cuDevicePrimaryCtxRetain", {teardown_before_retain, .after = teardown_after_retain}},
    {"cudlaCreateDevice", {.after = dla_tasks_after_creating_device}},
    {"cudlaDestroyDevice", {.before = dla_tasks_forget_device}},
};

const struct observer *gpu_observer_for(const struct api_function *function)
{
    switch (function->category) {
    case API_CATEGORY_launch:
    case API_CATEGORY_graph_launch:
    case API_CATEGORY_copy:
    case API_CATEGORY_memset:
        // The launch on several devices has several streams, and is deprecated.
        if (strstr(function->name, "MultiDevice") || session_settings()->gpu == GPU_OFF)
            return NULL;
        return api_is_dla(function) ? &dla_task : &work;
    default:
        for (size_t i = 0; i < COUNT_OF(observers); i++)
            if (strcmp(observers[i].call, function->name) == 0)
                return &observers[i].observer;
        return NULL;
    }
}

bool gpu_admit_thread(void)
{
    if (!thread_is_attached())
        return false;
    if (UNLIKELY(!poller_is_running()))
        poller_resume();
    return true;
}
