// Picks the calls that `cutrace dump` lists, and prints them to standard output in order of time.
#pragma once

#include "analysis/analysis.h"
#include "output/json.h"
#include "output/line_sorter.h"

// Start with all zeros, and set the first group.
struct dump {
    struct buffer names;   // Patterns, each with its terminator.
    struct buffer threads; // The same.
    bool lists_timeline, lists_samples;
    bool failed_only;
    uint64_t min_duration_ns;
    bool as_json;
    bool shows_stacks;
    bool has_several_inputs;

    struct analysis analysis;
    struct buffer line;
    struct line_sorter sorter;
    struct totals unlisted; // Folded and dropped calls.
    bool has_lines;
    struct json json;
};

// Adds its pass to its analysis.
void dump_start(struct dump *dump);
// Says what was not listed, and frees the dump. After a failure with no call there is no JSON.
void dump_finish(struct dump *dump, bool has_read_all);
