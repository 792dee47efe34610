#include "preload/sources/timing/queues.h"

#include "preload/driver/driver.h"
#include "preload/session/session.h"

#include <stdlib.h>

enum {
    DEFAULT_QUEUES = 8,
    MOST_QUEUES = 32
};

unsigned queues_count(void)
{
    static _Atomic unsigned queues;
    if (!queues) {
        long asked = strtol(getenv("CUDA_DEVICE_MAX_CONNECTIONS") ?: "", NULL, 10);
        queues = asked > 0 ? (unsigned)min_u64((uint64_t)asked, MOST_QUEUES) : DEFAULT_QUEUES;
    }
    return queues;
}

// One queue stays free, and one more is left for the poller's events and the program's own.
static unsigned most_busy_streams(void)
{
    return queues_count() > 2 ? queues_count() - 2 : 0;
}

bool queues_are_few(void)
{
    return !most_busy_streams();
}

// The poller reads events only every few milliseconds, so most streams that look busy have
// finished.
static void notice_idle_streams(struct context *context)
{
    struct {
        struct stream *stream;
        uint64_t operation;
        uint64_t event;
    } tails[MOST_QUEUES];
    size_t count = 0;
    for (struct stream *at = gpu.streams;
         at < gpu.streams + gpu.stream_count && count < MOST_QUEUES; at++) {
        if (at->context == context && at->held_queues && at->first) {
            tails[count].stream = at;
            tails[count].operation = at->last->number;
            tails[count++].event = at->last->end_event;
        }
    }
    gpu_unlock();
    int mode = CAPTURE_MODE_RELAXED;
    bool may_ask = DRIVER(cuThreadExchangeStreamCaptureMode, &mode) == CUDA_SUCCESS;
    for (size_t i = 0; i < count; i++)
        if (!may_ask || DRIVER(cuEventQuery, tails[i].event) != CUDA_SUCCESS)
            tails[i].stream = NULL;
    if (may_ask)
        DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    gpu_lock();
    for (size_t i = 0; i < count; i++)
        if (tails[i].stream && tails[i].stream->newest_operation == tails[i].operation)
            stream_hold_queues(tails[i].stream, 0);
}

static unsigned queues_needed(const struct stream *stream)
{
    return stream->has_overlaps ? 2 : 1;
}

static bool has_room(const struct stream *stream)
{
    return stream->context->held_queues - stream->held_queues + queues_needed(stream) <=
           most_busy_streams();
}

bool queues_have_room_for(struct stream *stream)
{
    struct context *context = stream->context;
    if (session_settings()->gpu == GPU_ALL || has_room(stream))
        return true;
    stream->users++;
    notice_idle_streams(context);
    stream->users--;
    return stream->context == context && has_room(stream);
}

void queues_hold_for(struct stream *stream)
{
    stream_hold_queues(stream, queues_needed(stream));
}
