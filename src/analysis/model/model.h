// The analysis of one process. counting.c takes its items as they come, playing.c takes the same
// again in order of time, and reading.c starts and concludes it.
#pragma once

#include "analysis/model/backlog.h"
#include "analysis/summary/summary.h"
#include "analysis/time/ranges.h"
#include "reader/known_calls.h"

struct analysis;

// For those who want more than the summary. Any of its functions may be NULL.
struct listener {
    void *context;
    // `scene` has a name and a range for a call or a callback, and nothing else otherwise.
    void (*happening)(void *context, struct analysis *analysis, const struct scene *scene);
    void (*charge)(void *context, unsigned device, const struct charge *charge);
    void (*item)(void *context, struct analysis *analysis, struct call_reader *reader,
                 const struct item *item);
    // While stacks can still be resolved. The leaks and the findings come later.
    void (*end)(void *context, struct analysis *analysis);
    void (*end_of_leaks)(void *context, struct analysis *analysis);
    // For what is never played: calls that were only counted, or with no counts, a graph's node.
    void (*aside)(void *context, const struct happening *happening,
                  const struct call_counts *calls);
};

struct analysis {
    struct summary part; // With one process.
    struct process_summary *process;
    const struct listener *listener;
    struct leaks leaks;
    struct work work;
    struct buffer roles; // A byte for each row of the calls.
    uint64_t operations, timed_operations, measured_ns;

    struct known_calls known;

    struct happenings happenings;
    struct host host;
    struct backlog backlog;
    struct ranges ranges;
    struct steps steps;
    struct jury jury;
    struct idle idle[MAX_DEVICES];
    struct suspects gap_enders[MAX_DEVICES];
    uint64_t devices_in_use; // A bit for each.
    uint64_t first_launch_ns, last_call_ns, stopped_ns, blind_ns;
};

// False if the trace has too many names.
bool analysis_count(struct analysis *analysis, struct call_reader *reader, const struct item *item);
void analysis_play(void *analysis, const struct happening *happening);
// Of a kernel or other work.
const char *analysis_group_name(const struct analysis *analysis, uint32_t group);

// Start with all zeros, and then set any of the first three.
struct reading {
    const struct listener *listener;
    const struct buffer *debug_folders;
    bool skips_lines;
    struct summary summary;
    struct analysis *current;
};

// Reads to the end. What came before a cut or damage stays counted.
void reading_add_trace(struct call_reader *reader, const char *path, void *reading);
// Concludes the last process. The summary is then ready to be added to another, or sorted.
void reading_finish(struct reading *reading);
