// Moves what the pool holds into the trace's files. The writer thread owns one, and so does
// whoever finishes the trace in its place.
//
// Nothing goes back to the pool until a commit, which stores all output and then saves a
// checkpoint. So the file up to a checkpoint's size, and the pool from its positions on, always
// hold each record exactly once.
#pragma once

#include "encode/encoder.h"
#include "encode/output_file.h"

struct drops_seen {
    uint64_t total;
    struct {
        uint64_t successes, errors;
    } each[DROP_SLOTS];
};

struct sweep {
    struct encoder encoder;
    struct output_file file;
    struct drops_seen drops;
    int error; // Of the last commit. Until one succeeds, the pool stays unread.
    bool saves_checkpoints;
    bool is_between_segments;
    uint64_t carried_bytes; // The size of the current segment's opening.
    uint64_t horizon;       // The ticks up to which every queue was swept.
    uint64_t held_blocks;
    uint64_t calls_of_ended_threads;
    uint64_t unrecorded_due_ns, swept_ns;
    // Each may be NULL. Without the last, a lost file is an error like any other.
    struct thread_name (*name_thread)(const struct queue *queue, struct thread_name known);
    void (*after_commit)(void);
    void (*after_losing_file)(void);
};

// `sweep` must be all zeros. Follow this with segment_start() or checkpoint_load().
void sweep_init(struct sweep *sweep, struct pool *pool);
// Encodes what was recorded up to now, and says whether there was anything. It commits as it goes,
// and stops early if that fails.
bool sweep_queues(struct sweep *sweep);
// Adds the counts that are gathered outside the queues.
void sweep_tallies(struct sweep *sweep, bool is_last);
// False on failure, when the output is kept for another try. So the file never has a hole.
bool sweep_commit(struct sweep *sweep);
// The same, but never starting a new segment.
bool sweep_commit_in_place(struct sweep *sweep);
// The same, with a mark that the trace is whole so far.
bool sweep_complete(struct sweep *sweep);
// Every call that the program has made, stored or not.
uint64_t sweep_count_calls(const struct sweep *sweep);
