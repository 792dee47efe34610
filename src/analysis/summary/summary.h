// What any number of processes did. Each is analysed alone and then added, so summaries that were
// made apart can be added too, with the same result. Start with all zeros.
#pragma once

#include "analysis/findings/findings.h"
#include "analysis/hang/diagnosis.h"
#include "analysis/time/hotspots.h"
#include "analysis/time/sharing.h"
#include "analysis/time/slow_ranges.h"

enum {
    GAP_PLACES = 3,
    MAX_SUMMARY_PROCESSES = 1 << 17
};

// Where one device's time went, from its first work to its last.
struct device_time {
    uint64_t device;
    struct device_usage usage;
    uint64_t busy_error_ns;
    uint64_t is_estimate;
    struct stay stay;
    uint64_t place_count;
    struct place
        places[GAP_PLACES]; // Whose launches ended the waits for a host that was elsewhere.
};

struct phase_summary {
    uint64_t count, ns;
    uint64_t longest_ns, longest_from_ns;
    struct device_usage usage; // Of all devices together.
};

struct process_summary {
    struct process_facts facts;
    struct buffer device_times;
    struct rank rank;
    struct process_figures {
        struct step_summary steps;
        struct phase_summary phases[PHASE_COUNT];
        uint64_t calls, launches;
        uint64_t working_ns; // From its first launch until its last work is done.
        uint64_t collective_ns;
        uint64_t peak_bytes;
    } figures;
};

struct summary {
    struct buffer processes;
    struct totals tables[TABLE_COUNT];
    struct buffer findings;
    struct hotspots hotspots[SUMMARY_GROUPINGS];
    struct buffer slow_ranges;
    // These two are set once it is sorted.
    uint64_t shared_ns; // Of all stays.
    struct diagnosis diagnosis;
    struct grand_totals {
        struct total all;
        uint64_t unstored; // Counted in all.count and all.dropped, but under no name.
        uint64_t dropped_events;
        uint64_t peak_bytes; // The highest of any process.
        uint64_t unfreed_bytes;
        uint64_t kept_bytes; // Of those, what libraries keep on purpose.
        uint64_t memory_errors, folded_changes;
        struct own_cost cost;
    } grand;
};

// It frees `part`. False if there are too many processes.
bool summary_add(struct summary *summary, struct summary *part);
// Once, after the last addition. It completes the bounds, and sorts the tables and the findings.
void summary_sort(struct summary *summary);
void summary_free(struct summary *summary);
// That stand for many names each, since a table had too many.
uint64_t summary_shared_rows(const struct summary *summary);
// For people: joins the rows of names with counters in them. Call it before summary_sort().
void summary_join_numbered(struct summary *summary);

// NULL if that device had no timed work.
const struct device_time *process_device_time(const struct process_summary *process,
                                              uint64_t device);
