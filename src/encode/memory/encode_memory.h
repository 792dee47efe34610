// Moves the memory log into the trace: the history for cutrace's own reader, and counters and a
// heap profile for Perfetto. Owned by the writer thread.
#pragma once

#include "format/event_writer.h"
#include "pool/memory_log.h"

// A site, as far as the writer has got.
struct site_view {
    struct tally written[CHANGE_COUNT];
    struct tally folds_seen[CHANGE_COUNT];
    bool is_defined;
    bool is_defined_as_cache;
    bool is_in_profile;
    bool has_changed; // Since the last heap profile.
    bool has_trend;
};

static inline uint64_t site_view_live_bytes(const struct site_view *view)
{
    uint64_t live = view->written[CHANGE_MADE].bytes;
    for (size_t change = CHANGE_FREED; change < CHANGE_COUNT; change++)
        live -= view->written[change].bytes;
    return live;
}

// A track gets a few points for each millisecond, with the highest value among them.
struct counter {
    int64_t value, high, shown;
    uint64_t changed_ns, high_ns, period_start_ns;
    bool is_pending;
    bool is_described;
};

enum {
    // A counter for each kind comes first.
    COUNTER_USED = KIND_COUNT,
    COUNTER_UNEXPLAINED,
    COUNTERS_PER_DEVICE,
    MAX_SUSPECTS = 3
};

struct device_view {
    struct counter counters[COUNTERS_PER_DEVICE];
    int64_t allocated; // What the driver's count should include.

    bool has_used_pool, has_trend;
    uint64_t suspect_count; // Since the last reading. These are the latest:
    struct log_entry suspects[MAX_SUSPECTS];
};

// The driver's last reading.
struct device_usage_seen {
    uint64_t used, capacity, unexplained;
};

struct heap_profile {
    struct map defined;
    uint64_t last_ns, period_ns;
};

struct memory_encoder {
    struct buffer sites;
    struct buffer changes; // Of the history packet that is being gathered.
    uint64_t changes_start_ns, changes_end_ns;
    struct device_usage_seen usage[MAX_DEVICES];
    struct heap_profile heap;
    bool has_jump_track;
    struct device_view devices[DEVICE_NONE + 1];
};

struct encoder;

// Takes the ring's entries up to a position.
void encode_memory_changes(struct encoder *encoder, uint64_t end);
// Call it once the ring is empty.
void encode_memory_folds(struct encoder *encoder, bool was_folding);
// States the totals so far. A new file needs only the sites that hold something.
void encode_memory_totals(struct encoder *encoder, bool of_every_site);
// After a checkpoint is loaded: works the totals at its position out from the ledger's own.
void encode_memory_recall(struct encoder *encoder);

// encode_counters.c
void counters_add(struct encoder *encoder, struct site_key site, int64_t bytes, uint64_t time_ns);
void counters_take_suspect(struct encoder *encoder, const struct log_entry *suspect);
void counters_take_reading(struct encoder *encoder, const struct log_entry *reading);
void counters_flush(struct encoder *encoder);
// Shows every counter and reading again.
void counters_restate(struct encoder *encoder, uint64_t time_ns);
// Adds to a counter without showing it.
void counters_recall(struct encoder *encoder, struct site_key site, int64_t bytes);

// encode_trends.c
void trends_take_change(struct encoder *encoder, site_id id, struct site_view *view,
                        uint64_t time_ns);
// After the totals, in a copy of a ring.
void encode_memory_trends(struct encoder *encoder);

// encode_heap.c. Unless it is the last, a profile is written only now and then.
void encode_heap_profile(struct encoder *encoder, bool is_last);
