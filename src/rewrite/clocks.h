// Puts the clocks of several machines on one. Start with all zeros, and read the traces with
// clocks_pass().
#pragma once

#include "analysis/analysis.h"
#include "analysis/ranks/entries.h"

enum alignment {
    ALIGNED_EXACTLY,        // It is the reference's own clock.
    ALIGNED_BY_COLLECTIVES, // Within `error_ns`.
    ALIGNED_BY_WALL_CLOCK,  // As well as the machines' real-time clocks agree.
    ALIGNED_BY_FIRST_CALLS, // Its trace has no real time.
    ALIGNED_NOT_YET
};

struct process_clock {
    struct process_facts facts; // Without its path and devices.
    struct buffer collectives;
    uint64_t collective_count;
    bool has_communicators;
    int64_t shift_ns;
    uint64_t error_ns;
    enum alignment alignment;
};

struct clocks {
    struct buffer processes;
    size_t reference;
    struct entries entries;
    // The process of each header of each file. The caller numbers the files, far apart.
    uint64_t file_number;
    struct map by_header;
};

struct pass clocks_pass(struct clocks *clocks);
void clocks_align(struct clocks *clocks);
// The position of the process that the reader is in.
size_t clocks_process_at(const struct clocks *clocks, const struct packet_reader *reader);
bool are_on_one_clock(const struct process_facts *a, const struct process_facts *b);
void clocks_free(struct clocks *clocks);
