// What any number of processes did. Each is analysed alone and then added, so summaries that were
// made apart can be added too, with the same result. Start with all zeros.
#pragma once

#include "analysis/model/idle.h"
#include "analysis/model/steps.h"
#include "analysis/rules/findings.h"

enum table {
    TABLE_CALLS,
    TABLE_ERRORS,     // By call and result.
    TABLE_KERNELS,    // Successful launches.
    TABLE_COPIES,     // Successful ones, by direction.
    TABLE_OTHER_WORK, // Fills and graph launches.
    TABLE_RANGES,
    TABLE_CALLBACKS,
    TABLE_COUNT
};

enum {
    GAP_PLACES = 3
};

// Where one device's time went, from its first work to its last.
struct device_time {
    uint64_t device;
    uint64_t span_ns;
    struct time_split measured;
    uint64_t unmeasured_ns;
    struct time_split estimated;     // Of that. Any rest is unknown.
    uint64_t busy_ns, busy_error_ns; // Over the whole span.
    uint64_t is_estimate;
    uint64_t place_count;
    struct place
        places[GAP_PLACES]; // Whose launches ended the waits for a host that was elsewhere.
};

struct process_summary {
    struct process_facts facts;
    struct buffer device_times;
    struct process_figures {
        struct step_summary steps;
        uint64_t calls, launches;
        uint64_t working_ns; // From its first launch to its last call.
        uint64_t collectives, collective_ns;
        uint64_t peak_bytes;
    } figures;
};

struct summary {
    struct buffer processes;
    struct totals tables[TABLE_COUNT];
    struct buffer findings;
    struct grand_totals {
        struct total all;
        uint64_t unstored; // Counted in all.count and all.dropped, but under no name.
        uint64_t dropped_events;
        uint64_t peak_bytes; // The highest of any process.
        uint64_t unfreed_bytes, memory_errors, folded_changes;
    } grand;
};

// It frees `part`. False if the names no longer fit in memory.
bool summary_add(struct summary *summary, struct summary *part);
// After the last addition. It sorts the tables and the findings.
void summary_sort(struct summary *summary);
void summary_free(struct summary *summary);
// NULL if that device had no timed work.
const struct device_time *process_device_time(const struct process_summary *process,
                                              uint64_t device);
