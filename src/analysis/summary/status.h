// A running process's totals at one moment, and what changed since an earlier one.
#pragma once

#include "analysis/hang/hang.h"
#include "analysis/memory/leaks.h"

// Found by their texts, which belong to the status.
struct status_row {
    const char *name, *detail;
    uint64_t count; // Of calls or of objects.
    uint64_t timed, measured_ns;
    uint64_t placed_ns; // Of that, what came with a stack.
    uint64_t bytes;
    bool is_in_pool, is_sampled;
    double rate; // Since the earlier status: a share of the time, or bytes a second.
};

// Start with all zeros.
struct status {
    struct analysis analysis;
    struct leaks leaks;
    struct hang hang;
    uint64_t calls, launches, errors, dropped, device_bytes;
    uint64_t measured_ns[MAX_DEVICES];
    struct buffer work;    // By kernel, or by category for other work.
    struct buffer lines;   // By the user's line.
    struct buffer placed;  // Timed work, by line and kernel.
    struct buffer holders; // By place and kind.
    struct map positions;

    // status_compare() sets these.
    double calls_per_second, launches_per_second, bytes_per_second;
    double busy[MAX_DEVICES]; // Negative if it is unknown.
};

// A trace_visitor.
void status_read(struct item_reader *items, const char *path, void *status);
// Sets the rates, and sorts the rows. Without an earlier status, rates are over the whole run.
void status_compare(struct status *status, const struct status *earlier);
void status_free(struct status *status);

static inline const struct process_state *status_process(const struct status *status)
{
    return BUFFER_ITEMS(&status->hang.processes, struct process_state);
}

static inline const struct buffer *status_devices(const struct status *status)
{
    return &BUFFER_ITEMS(&status->leaks.processes, struct process_memory)->devices;
}

// For all its calls, from those that were timed.
static inline double row_device_ns(const struct status_row *row)
{
    return row->timed ? estimate_total_ns(row->count, row->timed, row->measured_ns,
                                          (double)row->measured_ns / (double)row->timed)
                      : 0;
}
