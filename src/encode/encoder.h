// Turns records, tallies and notes into trace events. Owned by the writer thread, or by whoever
// finishes the trace in its place.
#pragma once

#include "base/arena/notes.h"
#include "base/os/clock.h"
#include "encode/encode_stacks.h"
#include "encode/memory/encode_memory.h"
#include "encode/overdue.h"
#include "encode/tallies.h"
#include "encode/timeline/timeline.h"
#include "encode/work_done.h"
#include "format/event_writer.h"
#include "pool/pool.h"

enum {
    MAX_CALL_DEPTH = 16
};

struct open_call {
    uint64_t start_ns;
    uint64_t report_age_ns; // When to say next that it is still blocked.
    stack_id stack;
    bool is_written; // False if it began while recording was off.
    uint64_t record[sizeof(struct record) / sizeof(uint64_t) + API_MAX_PARAMS];
};

// One queue's thread, and how far it has been read. A later thread takes over its sequence id.
struct call_track {
    uint32_t serial; // Zero while no thread has it.
    bool has_ended;
    bool was_active;
    block_id first_held, block; // Those before `block` are given back once the file has them.
    uint32_t offset;
    uint64_t folds_seen[API_GETTER_COUNT];

    struct sequence sequence;
    uint64_t uuid;
    int tid;
    struct thread_name name;
    uint64_t segment_start_ns; // Calls that ended before this are in another file.
    struct thread_ranges ranges;
    struct last_call {
        struct tally_key call;
        uint64_t end_ns;
    } last;
    uint64_t worked_until_ns;
    uint64_t paused_ns, idle_ns; // Its own totals. See struct work_done.
    bool has_new_pause;
    unsigned depth;
    struct open_call open[MAX_CALL_DEPTH];
};

// Everything here that a checkpoint needs, besides sequences, tracks and tallies.
struct progress {
    uint64_t calls, folded_calls, dropped_calls, dropped_events, unrecorded_calls;
    uint64_t notes_written, edges_written;
    uint64_t flow_count;
    uint64_t log_position, folded_changes, lost_objects;
    uint64_t heap_index;
    uint64_t noted_cost_ns[COST_KINDS];
    uint32_t segment; // From 1.
    struct overdue_list overdue;
};

enum shared_sequence {
    SEQUENCE_OF_NOTES,
    SEQUENCE_OF_WORK,
    SEQUENCE_OF_RANGES, // Never started again within a file, because its slices stay open.
    SEQUENCE_OF_COUNTERS,
    SEQUENCE_OF_HEAP,
    SHARED_SEQUENCES
};

struct cost_meter {
    uint64_t calls, folded_calls, launches; // Recorded since the last note of the cost.
    uint64_t launch_ns;                     // The usual time of a launch. Zero before the first.
    uint64_t worked_ns;                     // As of that note.
};

struct encoder {
    struct pool *pool;
    struct event_writer events;
    struct clock_scale clock;
    bool is_clock_frozen; // The ticks are those of another boot, or of a process that has ended.
    bool is_anonymous;    // Its file is a copy, which no ring goes on from.
    struct progress progress;
    struct sequence sequences[SHARED_SEQUENCES];
    struct buffer tracks; // One for each queue that was ever used.
    struct map track_positions;
    struct tallies tallies;
    struct work_done done;
    struct cost_meter meter;
    struct timeline timeline;
    struct stack_encoder stacks;
    struct memory_encoder memory;
};

// Each kind of track has its own span of uuids. A thread's leaves room for its NVTX domains.
enum track_kind {
    TRACK_OF_PROCESS,
    TRACK_OF_THREAD,
    TRACK_OF_DEVICE,
    TRACK_OF_STREAM,
    TRACK_OF_RANGE,
    TRACK_OF_COUNTER,
    TRACK_OF_SAMPLES,
    TRACK_OF_COMMUNICATOR
};

static inline uint64_t track_uuid(const struct encoder *encoder, enum track_kind kind,
                                  uint32_t number)
{
    return (encoder->pool->header.run_id >> 2) + ((uint64_t)kind << 48) + ((uint64_t)number << 8);
}

static inline const struct record *open_record(const struct open_call *call)
{
    return (const struct record *)call->record;
}

static inline bool encoder_is_recording(const struct encoder *encoder, uint64_t ticks)
{
    const struct schedule *schedule = &encoder->pool->header.schedule;
    return atomic_load_explicit(&schedule->edge_count, memory_order_relaxed)
               ? schedule_was_on(schedule, ticks)
               : !schedule->starts_off;
}

// For an event that is about to be opened.
static inline struct sequence *encoder_work_sequence(struct encoder *encoder)
{
    struct sequence *sequence = &encoder->sequences[SEQUENCE_OF_WORK];
    if (sequence->label_count > LABELS_PER_SEQUENCE)
        sequence_start_unordered(&encoder->events, sequence);
    return sequence;
}

// Refreshes the scale from ticks to time, and returns the ticks now.
uint64_t encoder_read_clock(struct encoder *encoder);

void call_track_start(struct encoder *encoder, struct call_track *track, const struct queue *queue,
                      struct thread_name name);
// Describes the track in the current file, and begins its open calls there.
void call_track_open(struct encoder *encoder, struct call_track *track, uint64_t time_ns);
// Ends its open calls in this file, marked as going on in the next.
void call_track_suspend(struct encoder *encoder, struct call_track *track);
// Writes the innermost call's begin, if it was held back while recording was off.
void call_track_reveal(struct encoder *encoder, struct call_track *track);
void call_track_rename(struct encoder *encoder, struct call_track *track, struct thread_name name);
void call_track_end(struct encoder *encoder, struct call_track *track);
void encode_record(struct encoder *encoder, struct call_track *track, const struct record *record);

// encode_notes.c
// Close it with event_close().
struct event_writer *note_open(struct encoder *encoder, const char *title);
void encode_kind_of_work(struct event_writer *events, enum work_kind kind, name_id name);
void encode_process(struct encoder *encoder);
void encode_note(struct encoder *encoder, const struct note *note);
void encode_count(struct encoder *encoder, const char *title, uint64_t count);
void encode_folded(struct encoder *encoder, enum api_id function, int tid, uint64_t count);
void encode_dropped(struct encoder *encoder, struct dropped_call call, uint64_t count,
                    uint64_t errors);
void encode_unrecorded(struct encoder *encoder);
void encode_running_totals(struct encoder *encoder);
void encode_recording_edges(struct encoder *encoder);
void encode_last_call(struct encoder *encoder, const struct call_track *track);
void encode_blocked_call(struct encoder *encoder, const struct call_track *track);
void encode_overdue_work(struct encoder *encoder, const struct overdue_work *overdue);

// encode_cost.c
void cost_see_launch(struct cost_meter *meter, uint64_t ns);
void encode_cost(struct encoder *encoder);

// encode_samples.c
struct thread_sample {
    int tid;
    name_id name;
    stack_id stack; // Of Python frames alone.
    enum sampled_state state;
    bool holds_gil;
};

// Samples that were taken together have one time.
void encode_sample(struct encoder *encoder, const struct thread_sample *sample, uint64_t time_ns);

// segment.c. A segment is a file that can be read alone.
void segment_start(struct encoder *encoder);
// `ending` is one of the ENDING_ words.
void segment_end(struct encoder *encoder, const char *ending);
