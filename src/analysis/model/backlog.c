#include "analysis/model/backlog.h"

#include "support/set.h"

enum {
    MAX_STREAMS = 1 << 12,
    // A wait that is over sooner found nothing to wait for.
    SHORTEST_WAIT_NS = 20000,
    WAKING_NS = 3000
};

struct stream_backlog *backlog_stream(struct backlog *backlog, uint64_t key, unsigned usual_device)
{
    uint64_t position = map_get(&backlog->positions, key);
    if (UNLIKELY(!position)) {
        position = backlog->positions.count < MAX_STREAMS ? backlog->positions.count + 1 : 0;
        if (position) {
            must_push(&backlog->streams, sizeof(struct stream_backlog));
            must_put(&backlog->positions, key, position);
        }
        position = position ?: 1 + hash_integer(key) % MAX_STREAMS;
    }
    struct stream_backlog *stream =
        &BUFFER_ITEMS(&backlog->streams, struct stream_backlog)[position - 1];
    if (!stream->has_device)
        stream->device = usual_device;
    return stream;
}

static void set_until(struct backlog *backlog, struct stream_backlog *stream, uint64_t until_ns)
{
    struct device_backlog *device = &backlog->devices[stream->device];
    size_t position = (size_t)(stream - BUFFER_ITEMS(&backlog->streams, struct stream_backlog));
    // If this stream was the one that ran longest, the others are known only to end no later.
    if (device->last_stream != position)
        device->others_until_ns =
            stream->until_ns < device->until_ns
                ? device->until_ns
                : BUFFER_ITEMS(&backlog->streams, struct stream_backlog)[device->last_stream]
                      .until_ns;
    device->last_stream = position;
    stream->until_ns = until_ns;
    device->until_ns = max_u64(until_ns, device->others_until_ns);
}

uint64_t backlog_add(struct backlog *backlog, struct stream_backlog *stream, uint64_t start_ns,
                     uint64_t work_ns)
{
    uint64_t idle_from_ns = backlog->devices[stream->device].until_ns ?: start_ns;
    set_until(backlog, stream,
              min_u64(min_u64(max_u64(stream->until_ns, start_ns), NOT_KNOWN_NS) + work_ns,
                      NOT_KNOWN_NS));
    stream->is_exact = false;
    return min_u64(idle_from_ns, start_ns);
}

void backlog_correct(struct backlog *backlog, struct stream_backlog *stream,
                     const struct happening *timed)
{
    stream->device = timed->device;
    stream->is_exact = true;
    set_until(backlog, stream, timed->end_ns);
}

void backlog_wait(struct backlog *backlog, struct stream_backlog *stream,
                  const struct happening *call)
{
    struct device_backlog *device = &backlog->devices[stream->device];
    if (!device->until_ns)
        return;
    bool is_of_stream = call->role == ROLE_STREAM_SYNC || call->role == ROLE_COPY;
    if (!is_of_stream)
        stream = &BUFFER_ITEMS(&backlog->streams, struct stream_backlog)[device->last_stream];
    // A free is slow whether or not it waited.
    bool has_waited = happening_ns(call) >= SHORTEST_WAIT_NS && !stream->is_exact &&
                      (call->role != ROLE_FREE || stream->until_ns == NOT_KNOWN_NS);
    uint64_t until_ns =
        has_waited ? call->end_ns - WAKING_NS : min_u64(stream->until_ns, call->end_ns);
    if (call->role == ROLE_EVENT_SYNC)
        until_ns = max_u64(until_ns, stream->until_ns);
    bool is_of_device = call->role == ROLE_CONTEXT_SYNC || call->role == ROLE_FREE;
    set_until(backlog, stream, until_ns);
    if (!is_of_device)
        return;
    device->others_until_ns = min_u64(device->others_until_ns, call->end_ns);
    device->until_ns = min_u64(device->until_ns, call->end_ns);
    BUFFER_FOR_EACH(struct stream_backlog, other, &backlog->streams)
        if (other->device == stream->device)
            other->until_ns = min_u64(other->until_ns, call->end_ns);
}

void backlog_forget(struct backlog *backlog)
{
    BUFFER_FOR_EACH(struct stream_backlog, stream, &backlog->streams)
        stream->until_ns = 0;
    memset(backlog->devices, 0, sizeof backlog->devices);
}

void backlog_free(struct backlog *backlog)
{
    buffer_free(&backlog->streams);
    map_free(&backlog->positions);
}
