// Turns records, tallies and notes into trace events. Owned by the writer thread.
#pragma once

#include "base/clock.h"
#include "base/notes.h"
#include "record/encode_memory.h"
#include "record/encode_stacks.h"
#include "record/pool.h"
#include "record/timeline.h"
#include "trace/event_writer.h"

struct encoder {
    struct event_writer events;
    struct clock_scale clock;
    struct sequence notes;
    struct timeline timeline;
    struct stack_encoder stacks;
    struct memory_encoder memory;
    uint64_t first_uuid;
    int pid;

    // Other threads read these three for the closing line.
    _Atomic uint64_t calls;
    _Atomic uint64_t folded_calls;
    _Atomic uint64_t dropped_calls;
    uint64_t calls_in_chunks; // The rest are in the open chunk.
};

enum {
    MAX_CALL_DEPTH = 16
};

// One thread's track. A later thread may take it over, and then reuses its sequence id.
struct call_track {
    struct sequence sequence;
    uint64_t uuid;
    int tid;
    struct thread_name name;
    unsigned depth;
    struct open_call {
        uint32_t frame;
        uint16_t function;
        bool is_callback;
    } open[MAX_CALL_DEPTH];
    struct thread_ranges ranges;
};

// Each kind of track has its own span of uuids. A thread's leaves room for its NVTX domains.
enum track_kind {
    TRACK_OF_PROCESS,
    TRACK_OF_THREAD,
    TRACK_OF_DEVICE,
    TRACK_OF_STREAM,
    TRACK_OF_RANGE,
    TRACK_OF_COUNTER
};

static inline uint64_t track_uuid(const struct encoder *encoder, enum track_kind kind,
                                  uint32_t number)
{
    return encoder->first_uuid + ((uint64_t)kind << 48) + ((uint64_t)number << 8);
}

void encoder_start(struct encoder *encoder, enum compression compression);
// Refreshes the scale from ticks to time, and returns the ticks now.
uint64_t encoder_read_clock(struct encoder *encoder);
void encoder_flush(struct encoder *encoder, bool mark_complete);
bool encoder_has_output(const struct encoder *encoder);

void call_track_start(struct encoder *encoder, struct call_track *track, uint32_t position,
                      const struct queue *queue, struct thread_name name);
void call_track_rename(struct encoder *encoder, struct call_track *track, struct thread_name name);
void call_track_end(struct encoder *encoder, struct call_track *track);
void encode_record(struct encoder *encoder, struct call_track *track, const struct record *record);

void encode_process(struct encoder *encoder, const struct settings *settings);
void encode_note(struct encoder *encoder, const struct note *note);
void encode_folded(struct encoder *encoder, enum api_id function, int tid, uint64_t count);
void encode_dropped(struct encoder *encoder, struct dropped_call call, uint64_t count,
                    uint64_t errors);

// Closes an event that stands for this many calls.
void encoder_close_event(struct encoder *encoder, uint64_t calls);
