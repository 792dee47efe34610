// The model of every stream's queue: how many of its operations are known to have finished, and
// when it runs out of work. Timed work ends when it did, other work lasts its group's mean, and
// every wait and query corrects that. It takes calls in order of time. Start with all zeros.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "format/memory_schema.h"
#include "reader/event.h"
#include "reader/items.h"

// For when no work at all is timed.
#define NOT_KNOWN_NS (UINT64_MAX / 2)

enum {
    MAX_BUSY_STREAMS = 32
};

struct stream {
    uint64_t key;
    uint32_t position; // A later stream may take it over.
    uint64_t serial;
    unsigned device;
    bool is_blocking; // It was made so that it waits for the legacy stream.

    // Operations are numbered from 1. A stream runs in order, so one that has finished by the
    // trace's end, as its timing or a wait shows, clears all before it.
    uint64_t queued, finished;
    uint64_t last_call_end_ns;

    uint64_t until_ns;
    uint64_t ready_ns;           // When the events that it waits for are expected.
    uint64_t exact;              // The last operation whose end is known and not guessed.
    uint64_t shift_ns;           // All corrections by waits for events. It wraps around.
    uint64_t unbounded_since_ns; // It has had work of unknown length since then, or zero.
    uint64_t last_work_ns, last_launch;
    int last_tid;
    bool is_listed;    // Among its device's busy streams.
    bool follows_wait; // For an event or a value, since its last work.
};

struct device_queues {
    uint64_t others_until_ns;   // Of streams that are not listed. Zero before the first work.
    uint64_t finished_until_ns; // Calls that had returned when the whole context was last awaited.
    uint64_t drained_ns;        // When that wait ended.
    uint64_t unbounded_ns;      // The most that work of unknown length can have taken.
    size_t busy_count;
    struct stream *busy[MAX_BUSY_STREAMS];
};

struct queues {
    struct buffer streams; // Of pointers.
    struct map by_key;
    struct stream *latest;
    uint64_t serials, launches;
    struct buffer cuda_events;
    struct map cuda_event_positions;
    uint64_t devices_in_use; // A bit for each.
    struct device_queues devices[MAX_DEVICES];
};

// `device` is the caller's. It tells legacy streams apart, and is the guess for a new stream.
struct stream *queues_stream(struct queues *queues, uint64_t key, unsigned device);
// Work that was queued on `stream` ran on that device. Returns the stream that it really was.
struct stream *queues_move(struct queues *queues, struct stream *stream, unsigned device);
// When the device runs out of all work so far. Zero before its first.
uint64_t queues_device_until(const struct queues *queues, unsigned device);
// The same for the work since that many launches that is on this device or from this thread, since
// another thread on another device has a job of its own. Zero if that is not known.
uint64_t queues_until_since(const struct queues *queues, uint64_t launches, int tid,
                            unsigned device);
// Whether another stream has work of that order then.
bool queues_share_device(const struct queues *queues, const struct stream *stream,
                         uint64_t start_ns, uint64_t work_ns);

// These take a call that queues work. The first returns when that is expected to start.
uint64_t queues_add_untimed(struct queues *queues, struct stream *stream, const struct event *call,
                            uint64_t work_ns, bool is_bounded);
void queues_add_timed(struct queues *queues, struct stream *stream, const struct event *call,
                      const struct timing *timing);
// Takes any other call that succeeded.
void queues_take_call(struct queues *queues, struct stream *stream, const struct event *call,
                      const struct timing *timing, unsigned device);
// Takes a call that returned only when its stream had run out of work.
void queues_drain(struct queues *queues, struct stream *stream, const struct event *call);
// The stream is known to have been busy until then.
void queues_hold(struct queues *queues, struct stream *stream, uint64_t until_ns);
// After a time in which calls were not recorded.
void queues_forget(struct queues *queues);
// Brings every stream's `finished`, and every device's `unbounded_ns`, up to date.
void queues_finish(struct queues *queues, uint64_t end_ns);
void queues_free(struct queues *queues);

// As the program gave it: 1 for the legacy stream, and 2 for a thread's own.
static inline uint64_t stream_handle(const struct stream *stream)
{
    return stream->key % 8 == STREAM_KEY_LEGACY || stream_key_is_per_thread(stream->key)
               ? stream->key % 8
               : stream->key;
}

static inline size_t queues_count(const struct queues *queues)
{
    return BUFFER_COUNT(&queues->streams, struct stream *);
}

static inline struct stream *queues_at(const struct queues *queues, size_t position)
{
    return BUFFER_ITEMS(&queues->streams, struct stream *)[position];
}
