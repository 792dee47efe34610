// Flows from an event's record to the waits on it, and from a blocking call to the work that it
// waits for.
#include "preload/driver/driver.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/timing/poller/poller.h"
#include "preload/sources/timing/timing.h"

// Events that are never destroyed must not make memory grow for ever.
enum {
    MAX_EVENTS = 1 << 16
};

struct event {
    uint64_t handle;
    struct call_site recorded;
    uint64_t work; // The number of the timed operation just before it in its stream.
};

// Under the lock. Places are handed out in a circle, so the oldest event makes room.
static struct buffer events;
static struct map event_places;
static size_t events_added;

static struct event *find_event(uint64_t handle)
{
    uint64_t place = map_get(&event_places, handle);
    return place ? &BUFFER_ITEMS(&events, struct event)[place - 1] : NULL;
}

static struct event *add_event(uint64_t handle)
{
    size_t place = events_added % MAX_EVENTS;
    if (events_added < MAX_EVENTS && !buffer_push(&events, sizeof(struct event)))
        return NULL;
    events_added++;
    struct event *event = &BUFFER_ITEMS(&events, struct event)[place];
    if (map_get(&event_places, event->handle) == place + 1)
        map_remove(&event_places, event->handle);
    return map_put(&event_places, handle, place + 1) ? event : NULL;
}

// Only a default stream needs its context to be told apart, and only timed ones are known.
static uint64_t context_of(uint64_t stream)
{
    uint64_t context = 0;
    if (stream <= HANDLE_PER_THREAD && poller_is_running())
        DRIVER(cuCtxGetCurrent, &context);
    return context;
}

// Zero if untimed work may have come after the stream's last timed operation.
static uint64_t last_work_of(const struct stream *stream)
{
    return stream && stream->burst == gpu.burst && !stream->has_missed ? stream->last_work : 0;
}

// Work that has ended by the time of the call gets no flow; the encoder sees to that.
static void note_waiter(uint64_t work, struct call_site site)
{
    struct operation *operation = operation_numbered(work);
    if (operation && !operation->work.waiter.thread_serial)
        operation->work.waiter = site;
}

static void after_record(struct observed_call *observed)
{
    if (!observed->call.succeeded)
        return;
    uint64_t handle = observed->call.words[0];
    uint64_t stream = call_stream(&observed->call);
    uint64_t context = context_of(stream);
    gpu_lock();
    struct event *event = map_get(&event_places, handle) ? find_event(handle) : add_event(handle);
    if (event)
        *event = (struct event){handle, observed->site, last_work_of(stream_find(stream, context))};
    gpu_unlock();
    timing_follow_event(observed, handle);
}

static void forget_event(struct observed_call *observed)
{
    gpu_lock();
    map_remove(&event_places, observed->call.words[0]);
    gpu_unlock();
}

static void link_to_record(uint64_t handle, struct call_site wait, bool blocks)
{
    gpu_lock();
    const struct event *event = find_event(handle);
    struct link_record link = {event ? event->recorded : (struct call_site){0}, wait};
    if (event && blocks)
        note_waiter(event->work, wait);
    gpu_unlock();
    if (link.from.thread_serial && link.to.thread_serial)
        thread_emit(RECORD_LINK, 0, &link, sizeof link);
}

static void after_stream_wait(struct observed_call *observed)
{
    if (observed->call.succeeded)
        link_to_record(observed->call.words[1], observed->site, false);
}

static void before_event_sync(struct observed_call *observed)
{
    link_to_record(observed->call.words[0], observed->site, true);
}

static void before_stream_sync(struct observed_call *observed)
{
    uint64_t stream = stream_spelled_out(observed->call.words[0], observed->call.function);
    uint64_t context = context_of(stream);
    gpu_lock();
    note_waiter(last_work_of(stream_find(stream, context)), observed->site);
    gpu_unlock();
}

static void before_context_sync(struct observed_call *observed)
{
    uint64_t given = observed->call.function->arity ? observed->call.words[0] : 0;
    uint64_t handle = given ?: context_of(HANDLE_LEGACY);
    gpu_lock();
    for (const struct stream *at = gpu.streams; at && at < gpu.streams + gpu.stream_count; at++)
        if (at->context && (at->context->handle == handle || at->owner == handle))
            note_waiter(last_work_of(at), observed->site);
    gpu_unlock();
}

static const struct observer *observer_for(const struct api_function *function)
{
    switch (function->effect) {
    case API_RECORDS_EVENT:
        return OBSERVER(.after = after_record);
    case API_ENQUEUES_EVENT_WAIT:
        return OBSERVER(.after = after_stream_wait);
    case API_WAITS_FOR_EVENT:
        return OBSERVER(.before = before_event_sync);
    case API_WAITS_FOR_STREAM:
        return OBSERVER(.before = before_stream_sync);
    case API_WAITS_FOR_CONTEXT:
        return OBSERVER(.before = before_context_sync);
    default:
        return function->base == API_cuEventDestroy ? OBSERVER(.before = forget_event) : NULL;
    }
}

const struct source waits_source = {.observer_for = observer_for, .admits = timing_admits_thread};
