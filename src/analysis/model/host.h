// What each thread did lately, to say what the host was doing during any stretch of time. It takes
// events in order. Start with all zeros.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "reader/event.h"

// Why a device was idle.
enum cause {
    CAUSE_ELSEWHERE,
    CAUSE_BLOCKING,
    CAUSE_ALLOCATION,
    CAUSE_LOADING,
    CAUSE_OTHER_STREAM,
    CAUSE_CALLBACK,
    CAUSE_LAUNCHING,
    CAUSE_COUNT
};

struct causes {
    uint64_t ns[CAUSE_COUNT];
};

// A JSON key, and words for people.
extern const char *const cause_keys[CAUSE_COUNT], *const cause_texts[CAUSE_COUNT];

enum {
    REMEMBERED_CALLS = 1024,
    REMEMBERED_RANGES = 16,
    REMEMBERED_CONTEXTS = 8
};

struct host_thread {
    int tid;
    unsigned device; // Of its current context.
    uint64_t contexts[REMEMBERED_CONTEXTS];
    unsigned current; // Among those.
    uint64_t last_end_ns;
    uint64_t launches;
    uint64_t context;                   // See sites.h.
    uint32_t sighting;                  // Of its last call that had one.
    uint32_t ranges[REMEMBERED_RANGES]; // The rows of the open ones, outermost first.
    unsigned depth;
    uint64_t count;
    struct stretch {
        uint64_t start_ns, end_ns;
        enum cause cause;
    } recent[REMEMBERED_CALLS];
};

struct host {
    struct buffer threads; // Of pointers.
    struct map positions;
    struct map devices;    // By context, plus one.
    unsigned usual_device; // Of the last timed work.
    struct host_thread *latest;
    struct host_thread *in_range; // The last thread to open a range.
    size_t next_to_reuse;
};

struct host_thread *host_thread(struct host *host, int tid);
void host_remember(struct host_thread *thread, const struct event *event, enum cause cause);
void host_take_range(struct host *host, const struct event *event);
// Follows any call that makes or chooses a context.
void host_take_context(struct host *host, struct host_thread *thread, const struct event *call);
// The thread's own, unless this is another context that is known.
unsigned host_device_of(const struct host *host, const struct host_thread *thread,
                        uint64_t context);
// Its work was seen to run there, which settles the matter when a trace lacks those calls.
void host_learn_device(struct host *host, struct host_thread *thread, unsigned device);

// The row of the innermost range that this thread works for, plus one. Zero for none.
uint32_t host_range(const struct host *host, const struct host_thread *thread);
// The parts add up to the whole stretch.
struct causes host_split(const struct host_thread *thread, uint64_t from_ns, uint64_t to_ns);
void host_free(struct host *host);

static inline void causes_add(struct causes *sum, const struct causes *more)
{
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        sum->ns[i] += more->ns[i];
}

static inline uint64_t causes_total(const struct causes *causes)
{
    uint64_t total = 0;
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        total += causes->ns[i];
    return total;
}
