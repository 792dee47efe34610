#include "preload/sources/timing/poller/reading.h"

#include "base/os/clock.h"
#include "preload/driver/driver.h"
#include "preload/sources/timing/chain.h"
#include "preload/sources/timing/event_pair.h"
#include "preload/sources/timing/marks.h"

enum {
    ANCHOR_JITTER_NS = 100000
};

// More than ticks and the system clock disagree by, so that the encoder need not move a slice.
enum {
    AFTER_CALL_SITE_NS = 300
};

#define OVERDUE_NS (500 * NS_PER_MS)

static void emit(const struct work_record *work)
{
    thread_emit(RECORD_WORK, 0, work, sizeof *work);
}

static struct work_record gap(struct stream_tag tag, uint64_t start_ns, uint64_t end_ns)
{
    return (struct work_record){start_ns, end_ns, tag, .kind = WORK_GAP};
}

static void emit_gap(struct work_record work)
{
    if (work.start_ns && work.start_ns < work.end_ns)
        emit(&work);
}

static struct stream_tag tag_of_device(int device)
{
    return (struct stream_tag){.device = (uint8_t)device, .kind = STREAM_WHOLE_DEVICE};
}

// `end_event` holds the stream's previous one, and is replaced.
static bool measure(struct device_clock *clock, const struct operation *operation,
                    struct event_time *end_event, struct device_span *span)
{
    uint64_t end_ns = 0;
    int64_t pair_ns = 0;
    if (operation->is_chained) {
        device_clock_learn(clock, operation->end_event,
                           max_u64(operation->returned_ns, operation->unreached_ns));
        device_clock_learn(clock, operation->start_event, operation->began_ns);
    }
    if (!device_clock_time_of(clock, operation->end_event, &end_ns) ||
        (operation->start_event &&
         !device_elapsed_ns(operation->start_event, operation->end_event, &pair_ns)))
        return false;
    *span = operation->start_event ? event_pair_work(clock, operation, *end_event, end_ns, pair_ns)
                                   : (struct device_span){end_ns, end_ns};
    *end_event = (struct event_time){end_ns, clock->anchor_ns};
    return true;
}

// Returns when the stretch that was not measured began, if this work is the first after one.
static uint64_t extend_measured(struct device *device, uint32_t burst, uint64_t end_ns)
{
    uint64_t gap_ns = burst > device->burst || device->has_missed ? device->measured_until_ns : 0;
    device->has_missed = false;
    device->burst = (uint32_t)max_u64(device->burst, burst);
    // One past the end, since an event's slice is stored as lasting a nanosecond.
    device->measured_until_ns = max_u64(device->measured_until_ns, end_ns + 1);
    return gap_ns;
}

void reading_emit_exact(const struct work_record *work, uint32_t burst)
{
    gpu_lock();
    uint64_t gap_ns = extend_measured(&gpu.devices[work->stream.device], burst, work->end_ns);
    gpu_unlock();
    emit_gap(gap(tag_of_device(work->stream.device), gap_ns, work->start_ns));
    emit(work);
}

// Expects the lock. It emits nothing, since that may wait for the writer.
static struct work_record take_measured(struct operation *operation, struct device_span span,
                                        uint64_t *stream_gap, uint64_t *device_gap)
{
    struct stream *stream = operation->stream;
    struct device *device = &gpu.devices[stream->context->device];
    // A stream runs one thing at a time, so a small overlap only means that the anchor moved.
    struct work_record work = operation->work;
    work.start_ns = max_u64(span.start_ns, operation->began_ns + AFTER_CALL_SITE_NS);
    uint64_t overlap = stream->measured_until_ns - work.start_ns;
    work.start_ns += overlap < ANCHOR_JITTER_NS ? overlap : 0;
    work.end_ns = work.start_ns + (span.end_ns - span.start_ns);
    // Moving its start must not move its end past a call that waited for it.
    if (operation->ends_before_return)
        work.end_ns = max_u64(min_u64(work.end_ns, operation->returned_ns), work.start_ns + 1);

    *stream_gap = operation->follows_gap ? stream->measured_until_ns : 0;
    *device_gap = extend_measured(device, operation->burst, work.end_ns);
    stream->measured_until_ns = max_u64(stream->measured_until_ns, work.end_ns + 1);
    return work;
}

static void note_missed(const struct operation *operation)
{
    struct stream *stream = operation->stream;
    struct device *device = &gpu.devices[stream->context->device];
    device->has_missed = true;
    device->measured_until_ns = device->measured_until_ns ?: operation->began_ns;
    *(operation->next ? &operation->next->follows_gap : &stream->has_missed) = true;
}

// Once when it is overdue, and once more if the device reaches it only later.
static void report_if_overdue(struct operation *operation, struct operation *timed)
{
    if (timed->was_reported_running || clock_now_ns() < timed->began_ns + OVERDUE_NS)
        return;
    bool is_running =
        timed->start_event && DRIVER(cuEventQuery, timed->start_event) == CUDA_SUCCESS;
    if (timed->was_reported && !is_running)
        return;
    gpu_lock();
    if (operation->number == timed->number) {
        operation->was_reported = true;
        operation->was_reported_running = is_running;
    }
    gpu_unlock();

    timed->work.start_ns = is_running ? timed->began_ns : 0;
    thread_emit(RECORD_UNFINISHED, 0, &timed->work, sizeof timed->work);
}

// False if the stream has nothing more to give for now.
static bool read_oldest(struct context *context, struct stream *stream)
{
    gpu_lock();
    struct operation *operation = stream->context == context ? stream->first : NULL;
    if (!operation) {
        gpu_unlock();
        return false;
    }
    uint32_t generation = context->generation;
    struct operation timed = *operation;
    struct event_time end_event = stream->last_end_event;
    gpu_unlock();
    uint64_t asked_ns = clock_now_ns();
    int result = DRIVER(cuEventQuery, timed.end_event);
    if (result == CUDA_ERROR_NOT_READY) {
        gpu_lock();
        if (operation->number == timed.number)
            operation->unreached_ns = asked_ns;
        gpu_unlock();
        report_if_overdue(operation, &timed);
        return false;
    }
    struct device_span span = {0};
    uint64_t stream_gap = 0, device_gap = 0;
    bool is_measured =
        result == CUDA_SUCCESS && measure(&context->clock, &timed, &end_event, &span);

    // A chain's event that did not have to wait says only that the work was over by then.
    bool is_telling = !timed.is_chained || end_event.ns > timed.closed_ns + DEVICE_LATENCY_NS;

    struct work_record work = {0};
    gpu_lock();
    bool is_alive = context->generation == generation;
    if (is_alive && is_measured) {
        if (is_telling)
            work = take_measured(operation, span, &stream_gap, &device_gap);
        else
            note_missed(operation);
        if (timed.is_chained)
            device_clock_take_anchor(&context->clock, &operation->end_event, end_event.ns);
        stream->last_end_event = end_event;
        stream->first = operation->next;
        context->pending--;
        operation->marks = NULL;
        operation_release(operation);
    }
    // An error from a kernel is sticky: nothing in the context will finish again.
    context->has_failed |= is_alive && !is_measured && !atomic_load(&context->is_off_limits);
    gpu_unlock();
    if (!is_alive || !is_measured || !is_telling)
        return is_alive && is_measured;
    emit_gap(gap(tag_of_device(work.stream.device), device_gap, work.start_ns));
    emit_gap(gap(work.stream, stream_gap, work.start_ns));
    emit(&work);
    if (timed.marks) {
        marks_emit(timed.marks, &work);
        gpu_lock();
        marks_release(timed.marks);
        gpu_unlock();
    }
    return true;
}

static bool has_clock(struct context *context)
{
    return chain_is_needed() || device_clock_refresh(&context->clock);
}

// False if the context is not to be touched. Otherwise it is current until leave().
static bool enter(struct context *context, bool needs_pending)
{
    gpu_lock();
    uint64_t handle = context->handle;
    bool is_due =
        handle && (context->pending || !needs_pending) && !context->pauses && !context->has_failed;
    context->is_being_read = is_due;
    atomic_store(&context->is_off_limits, !is_due);
    gpu_unlock();
    if (is_due) {
        driver_is_off_limits = &context->is_off_limits;
        if (DRIVER(cuCtxSetCurrent, handle) != CUDA_SUCCESS)
            atomic_store(&context->is_off_limits, true);
    }
    return is_due;
}

static void leave(struct context *context)
{
    driver_is_off_limits = NULL;
    DRIVER(cuCtxSetCurrent, 0);
    gpu_lock();
    context->is_being_read = false;
    gpu_unlock();
}

static bool read_context(struct context *context)
{
    if (!enter(context, true))
        return false;
    gpu_lock();
    unsigned stream_count = gpu.stream_count;
    gpu_unlock();
    if (!context->is_off_limits && has_clock(context))
        for (struct stream *stream = gpu.streams; stream < gpu.streams + stream_count; stream++)
            while (read_oldest(context, stream) && has_clock(context))
                continue;
    leave(context);
    return true;
}

bool reading_await_queued_work(uint64_t end_ns)
{
    bool is_done = true;
    for (struct context *context = gpu.contexts; context < gpu.contexts + MAX_CONTEXTS; context++) {
        if (!is_done || !enter(context, false))
            continue;
        is_done = driver_await_context(end_ns) != CUDA_ERROR_NOT_READY;
        leave(context);
    }
    return is_done;
}

void reading_list_unmeasured(struct context *context, struct buffer *gaps)
{
    uint64_t now_ns = clock_now_ns();
    for (struct stream *stream = gpu.streams; stream < gpu.streams + gpu.stream_count; stream++) {
        if (stream->context != context ||
            !(stream->first || stream->has_missed || stream->burst != gpu.burst))
            continue;
        uint64_t start_ns =
            stream->measured_until_ns ?: (stream->first ? stream->first->began_ns : 0);
        struct work_record work = gap(stream->tag, start_ns, now_ns);
        buffer_append(gaps, &work, sizeof work);
        stream->measured_until_ns = now_ns;
    }
    struct device *device = &gpu.devices[context->device];
    if (device->burst != gpu.burst || device->has_missed) {
        struct work_record work =
            gap(tag_of_device(context->device), device->measured_until_ns, now_ns);
        buffer_append(gaps, &work, sizeof work);
        device->measured_until_ns = now_ns;
    }
}

void reading_emit_gaps(struct buffer *gaps)
{
    BUFFER_FOR_EACH(const struct work_record, work, gaps)
        emit_gap(*work);
    buffer_free(gaps);
}

bool reading_pass(bool is_last)
{
    struct buffer gaps = {0};
    bool is_busy = false;
    gpu_lock();
    const struct context *end = gpu.contexts + MAX_CONTEXTS;
    while (end > gpu.contexts && !end[-1].handle)
        end--;
    gpu_unlock();
    for (struct context *context = gpu.contexts; context < end; context++) {
        is_busy |= read_context(context);
        if (!is_last)
            continue;
        gpu_lock();
        if (context->handle)
            reading_list_unmeasured(context, &gaps);
        gpu_unlock();
    }
    reading_emit_gaps(&gaps);
    return is_busy;
}
