// Replays one process's ledger from its trace, in memory that depends only on its number of sites.
// Start with all zeros, and then set `view`.
#pragma once

#include "analysis/analysis.h"
#include "analysis/memory/trend.h"
#include "format/memory_schema.h"

enum view_kind {
    VIEW_UNFREED,
    VIEW_PEAK,
    VIEW_LIVE // At `to_ns`.
};

// Which objects to select. Times count from the process's first call.
struct memory_view {
    enum view_kind kind;
    uint64_t from_ns; // Only those that were made since.
    uint64_t to_ns;
    bool has_device;
    unsigned device;
    bool wants_trends;
};

enum {
    MAX_HOLDERS = 32
};

// Sites whose blocks keep free bytes of a pool from going back to the driver.
struct pins {
    size_t count;
    struct pin {
        uint32_t site;
        uint64_t free_bytes, own_bytes;
    } each[MAX_PINS];
};

// The latest time that a site's error happened.
struct occurrence {
    uint64_t time_ns;
    uint64_t bytes, address;
    uint64_t used, capacity; // Of the device, if they were read.
    uint64_t unexplained;
    // Of a framework's pool on the device.
    uint64_t pool_bytes, tensor_bytes, unsampled_bytes;
    uint64_t refused_ns; // When the driver last had no room there.
    struct pins pins;
    size_t holder_count;
    struct holder {
        uint32_t site;
        struct tally live;
    } holders[MAX_HOLDERS];
};

struct replayed_site {
    bool is_defined, is_cache, was_torn_down;
    bool is_rest; // All of a pool that is not followed. It has bytes, but no count.
    enum memory_kind kind;
    unsigned device;
    char call[64];
    uint64_t stack, first_free, allocation;
    struct tally tallies[CHANGE_COUNT];
    struct tally selected[CHANGE_COUNT];
    struct tally at_peak; // Valid if `peak_number` is the current one; otherwise it is unchanged.
    uint64_t peak_number;
    uint64_t last_made_ns, most_count, most_count_ns;
    uint64_t longest_bytes, lengthenings; // Its longest block, and how often it made a longer one.
    struct trend *trend;
    struct occurrence *occurrence;
};

struct memory_usage {
    uint64_t allocated, allocated_at_last_work;
    uint64_t used, capacity, unexplained; // At the last reading.
};

struct replayed_pool {
    uint64_t tensor_bytes, peak_bytes, refused_ns;
    struct trend trend; // Of the tensors.
    struct pins pins;   // For the next time that it runs out.
};

struct replay {
    struct memory_view view;
    struct buffer sites;
    struct memory_usage devices[DEVICE_NONE + 1];
    struct replayed_pool pools[DEVICE_NONE + 1];
    uint64_t start_ns, recorded_from_ns, last_work_ns;
    // On devices: what was allocated, and what tensors take of it.
    struct level {
        uint64_t bytes, peak_bytes, peak_ns;
    } allocations, tensors;
    uint64_t peak_number;
    uint64_t holder_work;
    uint64_t folded_changes, lost_objects;
    // May be NULL. The change in a site's live bytes wraps around if it is a fall.
    void (*tell)(void *listener, uint64_t time_ns, uint64_t made_ns, uint32_t site,
                 uint64_t change);
    void *listener;
};

// It holds a process's ledger until every pass's `end` has been called.
struct pass replay_pass(struct replay *replay);

// Whether a change counts in a view. `made_ns` is when its object was made.
static inline bool view_selects(const struct memory_view *view, uint64_t made_ns, uint64_t time_ns)
{
    return made_ns >= view->from_ns && (view->kind != VIEW_LIVE || time_ns <= view->to_ns);
}

static inline size_t replay_site_count(const struct replay *replay)
{
    return BUFFER_COUNT(&replay->sites, struct replayed_site);
}

static inline struct replayed_site *replay_site(const struct replay *replay, size_t id)
{
    return &BUFFER_ITEMS(&replay->sites, struct replayed_site)[id];
}

static inline void tally_add(struct tally *sum, struct tally part)
{
    *sum = (struct tally){sum->bytes + part.bytes, sum->count + part.count};
}

static inline struct tally tally_less(struct tally whole, struct tally part)
{
    return (struct tally){whole.bytes - min_u64(whole.bytes, part.bytes),
                          whole.count - min_u64(whole.count, part.count)};
}

struct tally site_live(const struct replayed_site *site);
struct tally site_at_peak(const struct replay *replay, const struct replayed_site *site);

// What the view selects of a site.
struct selection {
    struct tally all;
    struct tally by_context, by_exit; // The parts that were released, but not by the program.
};

struct selection replay_select(const struct replay *replay, const struct replayed_site *site);
