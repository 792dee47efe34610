// The contexts, streams and operations that are being timed. Calling threads and the poller
// share them under one lock. It is never held across a call to the driver: a thread that is stuck
// on one device must not keep another from launching the work that would free it.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/os/shield.h"
#include "pool/timeline_record.h"
#include "preload/session/thread.h"
#include "preload/sources/timing/poller/device_clock.h"

enum {
    MAX_CONTEXTS = 128,
    MAX_OPERATIONS = 1 << 15
};

// Never a green context, which only one thread may use. Its work counts as its primary context's.
struct context {
    uint64_t handle; // Zero while the place is free.
    uint64_t id;
    uint32_t generation; // Grows each time the place is freed.
    int device;
    struct buffer spare_events, spare_sides;
    unsigned pending;
    unsigned held_queues;       // The sum of its streams'.
    unsigned pauses;            // Calls in flight that may destroy it. The poller keeps away.
    bool is_being_read;         // By the poller.
    _Atomic bool is_off_limits; // For the rest of that reading.
    bool has_failed;
    struct device_clock clock; // The poller's alone, while it is reading.
};

// Two times are exactly comparable only if they were measured from the same anchor event.
struct event_time {
    uint64_t ns;
    uint64_t anchor_ns;
};

// See side_stream.h. Zeros for none.
struct side_stream {
    uint64_t handle, marker;
};

struct stream {
    struct context *context; // NULL while the place is free.
    uint64_t key;
    uint64_t owner; // The context as the program knows it, which may be green.
    struct stream_tag tag;
    struct operation *first, *last; // Waiting for the poller, oldest first.
    unsigned users;                 // Operations that have begun and are not done with.
    unsigned held_queues;           // An upper bound: see queues.h.
    bool has_overlaps;              // Some launch asked to overlap with its neighbours.
    struct side_stream side;        // While it has users.
    uint64_t newest_operation;
    uint64_t last_work; // An operation's number.
    uint32_t burst;     // Of its last timed operation.
    bool has_missed;    // Since then, inside that burst.
    uint64_t measured_until_ns;
    struct event_time last_end_event;
};

struct operation {
    uint64_t number; // Never reused, unlike its place.
    bool is_in_use;
    bool is_in_burst; // So the budget pays for it.
    bool overlaps;    // It asked to.
    bool is_chained;  // See chain.h.
    bool is_exact;    // CUPTI has records of it.
    bool follows_gap;
    bool was_reported, was_reported_running; // As overdue.
    bool starts_after_return;                // False if it may run while its call is still at work.
    bool ends_before_return;
    uint32_t burst;
    uint32_t generation; // Of its context.
    uint32_t correlation, nodes_seen;
    struct stream *stream;
    struct operation *next;
    uint64_t stream_handle;
    struct side_stream side;
    uint64_t start_event, end_event;
    uint64_t began_ns, marked_ns, returned_ns; // Before and after the start event; after the call.
    uint64_t closed_ns;                        // After the end event.
    uint64_t unreached_ns;                     // When the end event was last seen to be pending.
    uint64_t stack_ns;
    struct marks *marks; // Of a twin.
    struct work_record work;
};

struct device {
    name_id name;
    uint32_t burst;
    bool has_missed; // Since its last measured work.
    uint64_t measured_until_ns;
    int known_retains;
    unsigned retains_in_flight;
    uint64_t retains_begun;
};

struct gpu_state {
    pthread_mutex_t lock;
    bool is_shut_down, is_between_bursts;
    uint32_t burst;   // The current burst's number. It grows when a burst ends.
    unsigned demands; // Threads for which the gate has to stay open.
    uint32_t stream_serial;
    unsigned stream_count, next_eviction;
    uint64_t operation_count;
    struct map stream_places;
    struct map stream_names;  // By handle.
    struct map made_contexts; // Those that are not primary: one more than the device, by handle.
    struct device devices[MAX_DEVICES + 1]; // The last is DEVICE_NONE.
    struct context contexts[MAX_CONTEXTS];
    struct stream *streams;
    struct operation *operations;
};

extern struct gpu_state gpu;

void gpu_after_fork(void);

static inline void gpu_lock(void)
{
    lock_take(&gpu.lock);
}

static inline void gpu_unlock(void)
{
    lock_release(&gpu.lock);
}

// From NVTX. These two take the lock themselves; everything below them expects it.
void gpu_name_stream(uint64_t handle, name_id name);
void gpu_name_device(int device, name_id name);

// What the driver says a stream is.
struct stream_identity {
    uint64_t handle;
    uint64_t id; // Zero before driver 12.0, as is the context's.
    uint64_t context;
    uint64_t context_id;
    uint64_t owner;
    int device;
};

struct context *context_find(uint64_t handle);
// NULL if it was never timed.
struct stream *stream_find(uint64_t handle, uint64_t owner);
// Adds what is new. NULL if there is no room.
struct stream *stream_for(const struct stream_identity *identity);
void stream_hold_queues(struct stream *stream, unsigned count);
// Drops a context's streams, events and operations. It calls no driver function, since the driver
// frees them along with the context.
void context_forget(struct context *context);

// NULL if too many are waiting.
struct operation *operation_take(struct stream *stream);
// NULL once its place has been reused.
struct operation *operation_numbered(uint64_t number);
// Its record stays readable by number.
void operation_release(struct operation *operation);
// This takes the lock itself.
void operation_abandon(struct operation *operation, bool did_run);
