// A model of when each device runs out of work, over the whole run. Timed work ends when it did,
// other work lasts its group's mean, and every wait corrects the model. Start with all zeros.
#pragma once

#include "base/map.h"
#include "format/memory_schema.h"
#include "reader/events.h"

#define NOT_KNOWN_NS (UINT64_MAX / 2)

struct stream_backlog {
    uint64_t until_ns;
    unsigned device;
    bool has_device;
    bool is_exact;     // Its last work was timed.
    bool follows_wait; // For an event, since its last work.
};

struct device_backlog {
    uint64_t until_ns;        // Zero before its first work.
    uint64_t others_until_ns; // Without the stream below.
    size_t last_stream;
};

struct backlog {
    struct buffer streams;
    struct map positions;
    struct device_backlog devices[MAX_DEVICES];
};

// A stream that was never timed is taken to be on `usual_device`. It moves when another is added.
struct stream_backlog *backlog_stream(struct backlog *backlog, uint64_t key, unsigned usual_device);
// Returns when the device ran out of work, if that was before `start_ns`, and else `start_ns`.
uint64_t backlog_add(struct backlog *backlog, struct stream_backlog *stream, uint64_t start_ns,
                     uint64_t work_ns);
void backlog_correct(struct backlog *backlog, struct stream_backlog *stream,
                     const struct happening *timed);
// Takes a call that returns only when work has finished.
void backlog_wait(struct backlog *backlog, struct stream_backlog *stream,
                  const struct happening *call);
// After a time in which calls were not recorded.
void backlog_forget(struct backlog *backlog);
void backlog_free(struct backlog *backlog);
