#include "analysis/model/queues.h"

#include "reader/items.h"
#include "support/heap.h"

enum {
    MAX_STREAMS = 1 << 12,
    MAX_CUDA_EVENTS = 1 << 18,
    // A wait that is over sooner found nothing to wait for.
    SHORTEST_WAIT_NS = 20000,
    WAKING_NS = 3000
};

// Where in its stream a CUDA event was last recorded.
struct cuda_event {
    struct stream *stream;
    uint64_t serial, after;
    uint64_t unshifted_ns; // When it is expected, less the stream's `shift_ns` then.
};

static void settle_unbounded(struct queues *queues, struct stream *stream, uint64_t time_ns)
{
    if (UNLIKELY(stream->unbounded_since_ns))
        queues->devices[stream->device].unbounded_ns +=
            time_ns - min_u64(time_ns, stream->unbounded_since_ns);
    stream->unbounded_since_ns = 0;
}

// A wait for the whole context reaches each stream only when that is next used.
static void catch_up(struct queues *queues, struct stream *stream)
{
    uint64_t finished_until_ns = queues->devices[stream->device].finished_until_ns;
    if (UNLIKELY(stream->last_call_end_ns <= finished_until_ns &&
                 stream->finished < stream->queued)) {
        stream->finished = stream->exact = stream->queued;
        settle_unbounded(queues, stream, queues->devices[stream->device].drained_ns);
    }
}

static void unlist(struct device_queues *device, size_t at)
{
    device->others_until_ns = max_u64(device->others_until_ns, device->busy[at]->until_ns);
    device->busy[at]->is_listed = false;
    device->busy[at] = device->busy[--device->busy_count];
}

static void unlist_stream(struct queues *queues, const struct stream *stream)
{
    struct device_queues *device = &queues->devices[stream->device];
    for (size_t i = device->busy_count; stream->is_listed && i-- > 0;)
        if (device->busy[i] == stream)
            unlist(device, i);
}

// Past the limit an old stream makes way, and one that has finished if it can be found.
static struct stream *make_room(struct queues *queues)
{
    size_t count = queues_count(queues);
    if (count < MAX_STREAMS) {
        struct stream *added = *MUST_PUSH(&queues->streams, struct stream *) =
            must_have(malloc(sizeof *added));
        added->position = (uint32_t)count;
        return added;
    }
    struct stream *old = NULL;
    for (int tries = 0; tries < 8 && (!old || old->finished < old->queued); tries++)
        catch_up(queues, old = queues_at(queues, ++queues->serials % MAX_STREAMS));
    unlist_stream(queues, old);
    settle_unbounded(queues, old, max_u64(old->last_call_end_ns, old->until_ns % NOT_KNOWN_NS));
    map_remove(&queues->by_key, old->key);
    return old;
}

struct stream *queues_stream(struct queues *queues, uint64_t key, unsigned device)
{
    if (key == STREAM_KEY_LEGACY || stream_key_is_per_thread(key))
        key |= (uint64_t)device << 56;
    struct stream *stream = queues->latest;
    if (!stream || stream->key != key)
        stream = as_pointer(map_get(&queues->by_key, key));
    if (UNLIKELY(!stream)) {
        stream = make_room(queues);
        *stream = (struct stream){key, stream->position, ++queues->serials, device,
                                  .is_blocking = stream_key_is_per_thread(key)};
        must_put(&queues->by_key, key, (uintptr_t)stream);
    }
    catch_up(queues, stream);
    return queues->latest = stream;
}

struct stream *queues_move(struct queues *queues, struct stream *stream, unsigned device)
{
    uint64_t key = stream->key & (UINT64_MAX >> 8);
    stream->until_ns = 0;
    unlist_stream(queues, stream);
    if (key == STREAM_KEY_LEGACY || stream_key_is_per_thread(key)) {
        stream->finished = stream->queued;
        return queues_stream(queues, key, device);
    }
    stream->device = device;
    return stream;
}

uint64_t queues_device_until(const struct queues *queues, unsigned ordinal)
{
    const struct device_queues *device = &queues->devices[ordinal];
    uint64_t until_ns = device->others_until_ns;
    for (size_t i = 0; i < device->busy_count; i++)
        until_ns = max_u64(until_ns, device->busy[i]->until_ns);
    return until_ns;
}

uint64_t queues_until_since(const struct queues *queues, uint64_t launches, int tid,
                            unsigned ordinal)
{
    uint64_t until_ns = 0;
    for (uint64_t left = queues->devices_in_use; left; left &= left - 1) {
        const struct device_queues *device = &queues->devices[__builtin_ctzll(left)];
        for (size_t i = 0; i < device->busy_count; i++)
            if (device->busy[i]->last_launch > launches &&
                (device->busy[i]->device == ordinal || device->busy[i]->last_tid == tid))
                until_ns = max_u64(until_ns, device->busy[i]->until_ns);
    }
    return until_ns < NOT_KNOWN_NS ? until_ns : 0;
}

bool queues_share_device(const struct queues *queues, const struct stream *stream,
                         uint64_t start_ns, uint64_t work_ns)
{
    const struct device_queues *device = &queues->devices[stream->device];
    for (size_t i = 0; i < device->busy_count; i++) {
        const struct stream *other = device->busy[i];
        if (other != stream && other->until_ns + work_ns / 2 > start_ns &&
            other->last_work_ns >= work_ns / 4)
            return true;
    }
    return false;
}

// Only listed streams can be corrected to end sooner, so those that have ended by now make way.
static void set_until(struct queues *queues, struct stream *stream, uint64_t now_ns,
                      uint64_t until_ns)
{
    stream->until_ns = min_u64(until_ns, NOT_KNOWN_NS);
    if (LIKELY(stream->is_listed))
        return;
    struct device_queues *device = &queues->devices[stream->device];
    for (size_t i = device->busy_count; i-- > 0;)
        if (device->busy[i]->until_ns <= now_ns)
            unlist(device, i);
    if (device->busy_count == MAX_BUSY_STREAMS)
        unlist(device, stream->serial % MAX_BUSY_STREAMS);
    device->busy[device->busy_count++] = stream;
    stream->is_listed = true;
    queues->devices_in_use |= UINT64_C(1) << stream->device;
}

static void count_operation(struct stream *stream, const struct event *call)
{
    stream->queued++;
    stream->last_call_end_ns = max_u64(stream->last_call_end_ns, call->end_ns);
}

static void add_work(struct queues *queues, struct stream *stream, const struct event *call,
                     uint64_t start_ns, uint64_t work_ns)
{
    count_operation(stream, call);
    stream->last_launch = ++queues->launches;
    stream->last_tid = call->tid;
    stream->last_work_ns = work_ns;
    stream->ready_ns = 0;
    stream->follows_wait = false;
    set_until(queues, stream, call->time_ns,
              min_u64(start_ns, NOT_KNOWN_NS) + min_u64(work_ns, NOT_KNOWN_NS));
}

uint64_t queues_add_untimed(struct queues *queues, struct stream *stream, const struct event *call,
                            uint64_t work_ns, bool is_bounded)
{
    uint64_t start_ns = max_u64(max_u64(stream->until_ns, stream->ready_ns),
                                call->flags & BLOCKS ? call->time_ns : call->end_ns);
    add_work(queues, stream, call, start_ns, work_ns);
    if (!is_bounded && !stream->unbounded_since_ns)
        stream->unbounded_since_ns = call->time_ns;
    return start_ns;
}

void queues_add_timed(struct queues *queues, struct stream *stream, const struct event *call,
                      const struct timing *timing)
{
    add_work(queues, stream, call, timing->start_ns, timing->end_ns - timing->start_ns);
    stream->finished = stream->exact = stream->queued;
    settle_unbounded(queues, stream, timing->start_ns);
}

void queues_hold(struct queues *queues, struct stream *stream, uint64_t until_ns)
{
    if (until_ns > stream->until_ns)
        set_until(queues, stream, 0, until_ns);
}

static bool has_waited(const struct event *call)
{
    return event_ns(call) >= SHORTEST_WAIT_NS && !effect_is_among(call->effect, QUERY_EFFECTS);
}

// A stream with nothing left to guess learns nothing from a wait, however slow that was.
static void correct(struct queues *queues, struct stream *stream, const struct event *call,
                    bool was_awaited)
{
    if (stream->exact < stream->queued)
        set_until(queues, stream, call->time_ns,
                  was_awaited ? call->end_ns - WAKING_NS : min_u64(stream->until_ns, call->end_ns));
    stream->exact = stream->queued;
    stream->ready_ns = 0;
    settle_unbounded(queues, stream, call->end_ns);
}

void queues_drain(struct queues *queues, struct stream *stream, const struct event *call)
{
    correct(queues, stream, call, has_waited(call));
    // Another thread's launch that had not returned may have come too late to be waited for.
    bool is_own = effect_is_among(call->effect, WORK_EFFECTS);
    stream->finished =
        max_u64(stream->finished, stream->queued - (!is_own && stream->queued &&
                                                    stream->last_call_end_ns > call->time_ns));
}

// The stream that was expected to end last is taken to be the one that was waited for. A free is
// slow whether or not it waited.
static void drain_device(struct queues *queues, unsigned ordinal, const struct event *call)
{
    struct device_queues *device = &queues->devices[ordinal];
    uint64_t until_ns = queues_device_until(queues, ordinal);
    bool was_awaited = has_waited(call) && (call->effect != API_FREES || until_ns == NOT_KNOWN_NS);
    for (size_t i = 0; i < device->busy_count; i++)
        correct(queues, device->busy[i], call,
                was_awaited && device->busy[i]->until_ns == until_ns);
    device->others_until_ns = min_u64(device->others_until_ns, call->end_ns);
    if (call->effect != API_FREES) {
        device->finished_until_ns = call->time_ns;
        device->drained_ns = call->end_ns;
    }
}

// NULL if its record is not known.
static const struct cuda_event *find_cuda_event(const struct queues *queues, uint64_t handle)
{
    uint64_t position = map_get(&queues->cuda_event_positions, handle);
    const struct cuda_event *event =
        position ? &BUFFER_ITEMS(&queues->cuda_events, struct cuda_event)[position - 1] : NULL;
    return event && event->serial == event->stream->serial ? event : NULL;
}

static void record_cuda_event(struct queues *queues, struct stream *stream,
                              const struct event *call, const struct timing *timing)
{
    if (timing) {
        stream->finished = stream->queued;
        if (stream->exact < stream->queued)
            set_until(queues, stream, call->time_ns,
                      timing->start_ns > call->end_ns + SHORTEST_WAIT_NS
                          ? timing->start_ns
                          : min_u64(stream->until_ns, timing->start_ns));
        stream->exact = stream->queued;
    }
    struct map *positions = &queues->cuda_event_positions;
    if (positions->count == MAX_CUDA_EVENTS) {
        map_free(positions);
        queues->cuda_events.size = 0;
    }
    if (!map_get(positions, call->handle)) {
        MUST_PUSH(&queues->cuda_events, struct cuda_event);
        must_put(positions, call->handle, positions->count + 1);
    }
    BUFFER_ITEMS(&queues->cuda_events, struct cuda_event)
    [map_get(positions, call->handle) - 1] =
        (struct cuda_event){stream, stream->serial, stream->queued,
                            max_u64(stream->until_ns, stream->ready_ns) - stream->shift_ns};
}

// What was queued behind the event moves by as much as the event turns out to have.
static void pass_cuda_event(struct queues *queues, const struct cuda_event *event,
                            const struct event *call)
{
    struct stream *stream = event->stream;
    uint64_t expected_ns = event->unshifted_ns + stream->shift_ns;
    stream->finished = max_u64(stream->finished, event->after);
    if (event->after == stream->queued) {
        correct(queues, stream, call, has_waited(call));
    } else if (event->after > stream->exact && stream->until_ns < NOT_KNOWN_NS) {
        uint64_t shift_ns =
            (has_waited(call) ? call->end_ns - WAKING_NS : min_u64(expected_ns, call->end_ns)) -
            expected_ns;
        stream->shift_ns += shift_ns;
        stream->exact = event->after;
        set_until(queues, stream, call->time_ns,
                  max_u64(stream->until_ns + shift_ns, stream->last_call_end_ns));
    }
}

static void take_use_of_cuda_event(struct queues *queues, struct stream *stream,
                                   const struct event *call)
{
    const struct cuda_event *event = find_cuda_event(queues, call->handle);
    uint64_t expected_ns = event ? event->unshifted_ns + event->stream->shift_ns : 0;
    if (call->effect == API_ENQUEUES_EVENT_WAIT) {
        stream->follows_wait = true;
        if (event && expected_ns <= event->stream->until_ns && expected_ns < NOT_KNOWN_NS)
            stream->ready_ns = max_u64(stream->ready_ns, expected_ns);
    } else if (event && !(call->flags & WAS_NOT_READY)) {
        pass_cuda_event(queues, event, call);
    } else if (event && event->after > event->stream->exact) {
        queues_hold(queues, event->stream, call->time_ns);
    }
}

void queues_take_call(struct queues *queues, struct stream *stream, const struct event *call,
                      const struct timing *timing, unsigned device)
{
    switch (call->effect) {
    case API_CREATES_STREAM:
        unlist_stream(queues, stream);
        stream->device = device;
        stream->is_blocking = !(call->flags & IS_NON_BLOCKING);
        break;
    case API_ENQUEUES_VALUE_WAIT:
    case API_ENQUEUES_CALLBACK:
        stream->follows_wait |= call->effect == API_ENQUEUES_VALUE_WAIT;
        count_operation(stream, call);
        break;
    case API_RECORDS_EVENT:
        record_cuda_event(queues, stream, call, timing);
        break;
    case API_ENQUEUES_EVENT_WAIT:
    case API_WAITS_FOR_EVENT:
    case API_QUERIES_EVENT:
        take_use_of_cuda_event(queues, stream, call);
        break;
    case API_WAITS_FOR_STREAM:
    case API_QUERIES_STREAM:
        if (!(call->flags & WAS_NOT_READY))
            queues_drain(queues, stream, call);
        else if (stream->exact < stream->queued)
            queues_hold(queues, stream, call->time_ns);
        break;
    case API_WAITS_FOR_CONTEXT:
    case API_FREES:
        drain_device(queues, device, call);
        break;
    default:
        break;
    }
}

void queues_forget(struct queues *queues)
{
    for (uint64_t left = queues->devices_in_use; left; left &= left - 1) {
        struct device_queues *device = &queues->devices[__builtin_ctzll(left)];
        for (size_t i = 0; i < device->busy_count; i++)
            device->busy[i]->until_ns = device->busy[i]->ready_ns = 0;
        device->others_until_ns = 0;
    }
}

void queues_finish(struct queues *queues, uint64_t end_ns)
{
    for (size_t i = 0; i < queues_count(queues); i++) {
        catch_up(queues, queues_at(queues, i));
        settle_unbounded(queues, queues_at(queues, i), end_ns);
    }
}

void queues_free(struct queues *queues)
{
    for (size_t i = 0; i < queues_count(queues); i++)
        free(queues_at(queues, i));
    buffer_free(&queues->streams);
    buffer_free(&queues->cuda_events);
    map_free(&queues->by_key);
    map_free(&queues->cuda_event_positions);
}
