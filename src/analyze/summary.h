// Adds up the calls and the device's work in any number of traces. Start with all zeros.
#pragma once

#include "analyze/busy.h"
#include "analyze/process.h"
#include "analyze/ranges.h"
#include "analyze/replay.h"

enum {
    SUMMARY_DEVICES = 64
};

struct summary {
    struct buffer processes;
    struct totals calls;
    struct totals errors;     // By call and result.
    struct totals kernels;    // Successful launches.
    struct totals copies;     // Successful ones, by direction.
    struct totals other_work; // Fills and graph launches.
    struct totals callbacks;
    struct ranges ranges;
    struct work work;
    struct total all;
    uint64_t unstored; // Counted in all.count and all.dropped, but under no name.
    uint64_t dropped_events;
    struct {
        uint64_t peak_bytes; // The highest of any process.
        uint64_t unfreed_bytes, errors, folded_changes;
    } memory;

    // Of the process that is being read.
    struct process_facts *process;
    struct replay replay;
    struct busy busy[SUMMARY_DEVICES];
    uint64_t operations, timed_operations, measured_ns;
};

// Reads to the end. What came before a cut or damage stays counted.
void summary_add_trace(struct summary *summary, struct call_reader *reader, const char *path);
// Makes the estimates, and sorts the tables.
void summary_sort(struct summary *summary);
void summary_free(struct summary *summary);
