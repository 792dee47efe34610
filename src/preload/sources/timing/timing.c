#include "preload/sources/timing/timing.h"

#include "base/os/clock.h"
#include "encode/encoder.h"
#include "preload/budget/budget.h"
#include "preload/driver/driver.h"
#include "preload/session/session.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/cupti/cupti.h"
#include "preload/sources/cupti/library.h"
#include "preload/sources/host/tasks.h"
#include "preload/sources/places/places.h"
#include "preload/sources/timing/chain.h"
#include "preload/sources/timing/describe.h"
#include "preload/sources/timing/marks.h"
#include "preload/sources/timing/poller/poller.h"
#include "preload/sources/timing/queues.h"
#include "preload/sources/timing/side_stream.h"
#include "preload/sources/timing/teardown.h"

HOT_DATA _Atomic bool gpu_gate_is_open = true;
HOT_DATA _Atomic uint64_t gpu_skips_left;
static struct budget budget;
static THREAD_LOCAL bool is_demanded;

static bool is_recording(void)
{
    return schedule_is_on(&session_pool()->header.schedule) &&
           (!cupti_is_in_use() || cupti_is_active());
}

// Otherwise, operations outside the bursts are timed too.
static bool times_only_bursts(void)
{
    enum gpu_mode mode = session_settings()->gpu;
    return mode == GPU_AUTO || (mode == GPU_CUPTI_SAMPLED && !cupti_is_in_use());
}

void timing_reopen_gate(bool regardless)
{
    struct work_done done = budget_published();
    bool is_due = budget_wakes(&budget, &done) || !times_only_bursts();
    if (regardless || budget_is_overdue(&budget))
        atomic_store(&gpu_skips_left, 0);
    if (!gpu.is_shut_down && ((is_due && is_recording()) || regardless))
        atomic_store(&gpu_gate_is_open, true);
}

static bool is_admitted(bool *is_in_burst)
{
    if (!is_recording()) {
        bool can_reopen = poller_start();
        gpu_lock();
        gpu.burst++;
        atomic_store(&gpu_gate_is_open, !can_reopen || is_recording());
        gpu_unlock();
        return false;
    }
    if (gpu_skips_this())
        return false;
    gpu_lock();
    bool is_sampled = times_only_bursts();
    budget.extra_operations = chain_is_needed() ? CHAIN_EXTRA_OPERATIONS : 0;
    *is_in_burst = !gpu.is_shut_down && budget_admits(&budget, clock_now_ns());
    bool admits = *is_in_burst || (!gpu.is_shut_down && !is_sampled);
    gpu.burst += !gpu.is_between_bursts && !admits;
    gpu.is_between_bursts = !admits;
    // Only the poller opens the gate again.
    bool may_close = is_sampled && !admits && !gpu.demands && poller_is_running();
    if (may_close && budget.phase == BUDGET_SKIPPING) {
        atomic_store(&gpu_skips_left, budget.skips_left);
        budget.skips_left = 0;
    }
    if (gpu.is_shut_down || (may_close && budget.phase == BUDGET_RESTING))
        atomic_store(&gpu_gate_is_open, false);
    gpu_unlock();
    return admits;
}

// Some driver calls need the stream's context to be current, and it nearly always is.
static bool borrow_context(uint64_t context)
{
    uint64_t current = 0;
    return DRIVER(cuCtxGetCurrent, &current) == CUDA_SUCCESS && current != context &&
           DRIVER(cuCtxPushCurrent_v2, context) == CUDA_SUCCESS;
}

static void return_context(bool was_borrowed)
{
    uint64_t popped;
    if (was_borrowed)
        DRIVER(cuCtxPopCurrent_v2, &popped);
}

// A green context's stream takes events of its primary context, which CUDA 12.4 cannot name.
static bool find_context(struct stream_identity *identity)
{
    uint64_t green = 0;
    if (DRIVER(cuStreamGetCtx, identity->handle, &identity->owner) != CUDA_SUCCESS)
        return false;
    identity->context = identity->owner;
    if (DRIVER(cuStreamGetGreenCtx, identity->handle, &green) == CUDA_SUCCESS && green)
        return DRIVER(cuStreamGetCtx_v2, identity->handle, &identity->context, &green) ==
               CUDA_SUCCESS;
    return identity->context != 0;
}

// Capture is checked first: asking a capturing stream for its id ruins the capture.
static bool identify(struct stream_identity *identity)
{
    if (!stream_is_free_of_capture(identity->handle) || !find_context(identity))
        return false;
    DRIVER(cuStreamGetId, identity->handle, &identity->id);
    DRIVER(cuCtxGetId, identity->context, &identity->context_id);
    bool was_borrowed = borrow_context(identity->context);
    int result = DRIVER(cuCtxGetDevice, &identity->device);
    return_context(was_borrowed);
    return result == CUDA_SUCCESS && identity->device >= 0;
}

// What an operation must have before its events can be recorded.
struct needs {
    bool start, end, side;
};

static void take_spares(struct operation *operation, struct needs needs)
{
    struct stream *stream = operation->stream;
    struct context *context = stream->context;
    if (needs.start)
        buffer_pop(&context->spare_events, &operation->start_event, sizeof operation->start_event);
    if (needs.end)
        buffer_pop(&context->spare_events, &operation->end_event, sizeof operation->end_event);
    if (needs.side && !stream->side.handle)
        buffer_pop(&context->spare_sides, &stream->side, sizeof stream->side);
    operation->side = stream->side;
}

static bool create_the_rest(struct operation *operation, struct needs needs, uint64_t context)
{
    struct needs lacks = {needs.start && !operation->start_event,
                          needs.end && !operation->end_event,
                          needs.side && !operation->side.handle};
    if (!lacks.start && !lacks.end && !lacks.side)
        return true;
    bool was_borrowed = borrow_context(context);
    bool has_all =
        (!lacks.start || DRIVER(cuEventCreate, &operation->start_event, 0) == CUDA_SUCCESS) &&
        (!lacks.end || DRIVER(cuEventCreate, &operation->end_event, 0) == CUDA_SUCCESS) &&
        (!lacks.side || side_stream_create_for(operation));
    return_context(was_borrowed);
    return has_all;
}

// NULL unless the operation is to be timed. It has its events then, and none is recorded yet.
static struct operation *begin(struct observed_call *observed, enum work_kind kind,
                               struct marks *marks)
{
    bool is_exact = cupti_is_in_use();
    bool needs_end = !is_exact || kind >= WORK_GRAPH || api_is_dla(observed->call.function);
    bool is_chained = needs_end && chain_is_needed();
    if (is_chained && kind == WORK_EVENT)
        return NULL;
    // CUPTI still times a graph's nodes.
    if (is_chained && is_exact)
        is_chained = needs_end = false;
    struct stream_identity identity = {.handle = call_stream(&observed->call)};
    bool is_in_burst = false,
         is_forced = marks || (is_demanded && kind == WORK_KERNEL && is_recording());
    // Work that is captured does not run, and must not use up the budget.
    if ((capture_may_be_open() && !stream_is_free_of_capture(identity.handle)) ||
        (!is_forced && !is_admitted(&is_in_burst)))
        return NULL;
    uint64_t stack_ns =
        kind == WORK_EVENT ? 0 : places_take_operation(observed, is_in_burst || is_forced);
    uint64_t now_ns = clock_now_ns();
    if (!identify(&identity) || !poller_start()) {
        chain_break(observed);
        return NULL;
    }

    bool overlaps = launch_asks_for_overlap(&observed->call);
    bool may_mark = !is_chained || chain_extend(&identity, !overlaps);
    // A side stream needs a queue of its own to be of any use.
    overlaps &= !is_chained && queues_count() > 1;
    gpu_lock();
    struct stream *stream = stream_for(&identity);
    // Never cleared, since there is no telling whether a kernel's successor will ask to overlap it.
    if (stream)
        stream->has_overlaps |= overlaps;
    struct needs needs = {needs_end && kind != WORK_EVENT, needs_end,
                          needs_end && stream && stream->has_overlaps};
    bool has_room = stream && may_mark && !gpu.is_shut_down &&
                    (!needs_end || is_chained || queues_have_room_for(stream));
    struct operation *operation = has_room ? operation_take(stream) : NULL;
    if (operation) {
        take_spares(operation, needs);
        if (needs_end)
            queues_hold_for(stream);
        operation->is_chained = is_chained;
        operation->is_exact = is_exact;
        operation->stream_handle = identity.handle;
        operation->began_ns = now_ns;
        operation->is_in_burst = is_in_burst;
        operation->overlaps = overlaps;
        operation->stack_ns = stack_ns;
        operation->work.stack = observed->stack;
        operation->work.kind = (uint8_t)kind;
        operation->work.launch = observed->site;
        operation->work.is_aside = is_exact || marks;
        operation->marks = marks;
        if (marks)
            marks->users++;
        gpu.burst += is_forced && gpu.is_between_bursts;
    } else if (stream) {
        stream->has_missed = true;
        stream->measured_until_ns = stream->measured_until_ns ?: now_ns;
        struct device *device = &gpu.devices[identity.device];
        if (is_chained && !device->measured_until_ns) {
            device->measured_until_ns = now_ns;
            device->has_missed = true;
        }
    }
    if (!operation && is_in_burst)
        budget_charge(&budget, 0, stack_ns);
    gpu_unlock();
    if (operation && !create_the_rest(operation, needs, identity.context)) {
        operation_abandon(operation, true);
        return NULL;
    }
    return operation;
}

void timing_submit(struct operation *operation)
{
    struct stream *stream = operation->stream;
    if (!stream->context || stream->context->generation != operation->generation) {
        operation_release(operation);
        return;
    }
    operation->follows_gap = stream->has_missed || stream->burst != operation->burst;
    stream->has_missed = false;
    stream->burst = operation->burst;
    if (operation->work.kind != WORK_EVENT)
        stream->last_work = operation->number;
    if (operation->is_exact)
        cupti_expect(operation);
    if (!operation->end_event) {
        operation_release(operation);
        return;
    }
    *(stream->first ? &stream->last->next : &stream->first) = operation;
    stream->last = operation;
    stream->context->pending++;
}

static void finish(struct operation *operation, const struct finished_call *call)
{
    operation->returned_ns = clock_now_ns();
    operation->correlation = library_last_correlation();
    if (operation->end_event && !operation->is_chained &&
        !operation_record_event(operation, operation->end_event)) {
        operation_abandon(operation, true);
        return;
    }
    operation->closed_ns = clock_now_ns();
    describe_operation(operation, call);
    gpu_lock();
    uint64_t host_ns =
        operation->marked_ns - operation->began_ns + clock_now_ns() - operation->returned_ns;
    if (operation->is_in_burst)
        budget_charge(&budget, host_ns, operation->stack_ns);
    else
        budget_record(operation->marks ? COST_OF_GRAPHS : COST_OF_TIMING,
                      budget_price_of_timing(host_ns));
    if (operation->is_in_burst && operation->work.kind == WORK_GRAPH)
        budget_count_graph(&budget);
    if (operation->is_chained)
        chain_hold(operation);
    else
        timing_submit(operation);
    gpu_unlock();
}

static enum work_kind kind_of(const struct api_function *function)
{
    if (function->effect == API_ENQUEUES_KERNEL)
        return WORK_KERNEL;
    if (function->effect == API_ENQUEUES_GRAPH)
        return WORK_GRAPH;
    return function->effect == API_ENQUEUES_COPY ? WORK_COPY : WORK_FILL;
}

static bool mark_start(struct observed_call *observed, struct operation *operation)
{
    if (!operation)
        return false;
    if (operation->start_event && !operation_record_event(operation, operation->start_event)) {
        operation_abandon(operation, true);
        return false;
    }
    operation->marked_ns = clock_now_ns();
    observed->operation = operation;
    return true;
}

void timing_before(struct observed_call *observed)
{
    if (!observed->operation)
        mark_start(observed, begin(observed, kind_of(observed->call.function), NULL));
}

bool timing_before_twin(struct observed_call *observed, struct marks *marks)
{
    return timing_admits_thread() && mark_start(observed, begin(observed, WORK_GRAPH, marks));
}

void timing_demand(bool begins)
{
    if (begins == is_demanded || session_settings()->gpu == GPU_OFF)
        return;
    gpu_lock();
    is_demanded = begins;
    gpu.demands += begins ? 1 : -1U;
    if (begins && !gpu.is_shut_down && is_recording()) {
        // The budget counts these off itself while the gate is open.
        budget.skips_left += atomic_exchange(&gpu_skips_left, 0);
        atomic_store(&gpu_gate_is_open, true);
    }
    gpu_unlock();
}

void timing_after(struct observed_call *observed)
{
    if (observed->operation && observed->call.succeeded)
        finish(observed->operation, &observed->call);
    else if (observed->operation)
        operation_abandon(observed->operation, false);
    observed->operation = NULL;
}

void timing_follow_event(struct observed_call *observed, uint64_t event)
{
    bool is_timing = session_settings()->gpu != GPU_OFF && atomic_load(&gpu_gate_is_open);
    struct operation *operation = is_timing ? begin(observed, WORK_EVENT, NULL) : NULL;
    if (!operation)
        return;
    operation->work.event = event;
    operation->marked_ns = clock_now_ns();
    finish(operation, &observed->call);
}

bool timing_admits_thread(void)
{
    if (!thread_is_attached())
        return false;
    if (UNLIKELY(!poller_is_running()))
        poller_resume();
    return true;
}

static const struct observer *observer_for(const struct api_function *function)
{
    switch (function->effect) {
    case API_ENQUEUES_KERNEL:
    case API_ENQUEUES_GRAPH:
    case API_ENQUEUES_COPY:
    case API_ENQUEUES_FILL:
        // The launch on several devices has several streams. cuDLA's source picks the tasks to
        // time.
        if (session_settings()->gpu == GPU_OFF || api_is_dla(function) ||
            function->base == API_cuLaunchCooperativeKernelMultiDevice)
            return NULL;
        return OBSERVER(timing_before, timing_after, .gate = &gpu_gate_is_open);
    default:
        return teardown_observer_for(function) ?: chain_observer_for(function);
    }
}

// The kernel's count is later than the records, and may hold waits whose pauses are still to come.
// So only a new high counts.
static void count_idle_time(struct work_done *done, struct call_track *track)
{
    uint64_t idle_ns = track->paused_ns - min_u64(track->paused_ns, task_times(track->tid).wait_ns);
    idle_ns = max_u64(idle_ns, track->idle_ns);
    done->idle_ns += idle_ns - track->idle_ns;
    track->idle_ns = idle_ns;
    track->has_new_pause = false;
}

static uint64_t publish_progress(struct encoder *encoder)
{
    // One thread a sweep, since each takes a read of /proc, and any that idles shows a server.
    BUFFER_FOR_EACH(struct call_track, track, &encoder->tracks) {
        if (track->has_new_pause) {
            count_idle_time(&encoder->done, track);
            break;
        }
    }
    budget_publish(&encoder->done);
    return UINT64_MAX;
}

static void after_first_launch(struct observed_call *observed)
{
    (void)observed;
    budget_see_new_kernel();
}

static void after_fork(void)
{
    budget_publish(&(struct work_done){0});
    budget.seen = budget.spell_start = (struct work_done){0};
    is_demanded = false;
    gpu_after_fork();
}

const struct source timing_source = {.observer_for = observer_for,
                                     .admits = timing_admits_thread,
                                     .after_first_launch = after_first_launch,
                                     .flush = poller_catch_up,
                                     .stop = poller_stop,
                                     .after_sweep = publish_progress,
                                     .after_fork = after_fork};
