// The encoder's tracks for devices, streams and NVTX, and the flows between tracks.
// Owned by the writer thread.
#pragma once

#include "format/event_writer.h"
#include "format/means.h"
#include "pool/timeline_record.h"

// Slices on a track must nest, so work that overlaps goes to another lane of its stream.
enum {
    STREAM_LANES = 32
};

struct stream_track {
    struct stream_tag tag;
    uint64_t lane_ends[STREAM_LANES]; // Zero for a lane that has no track yet.
};

struct timeline {
    uint32_t places_used;
    struct stream_track streams[MAX_STREAMS];
    struct device_track {
        bool is_described;
        name_id name;
    } devices[MAX_DEVICES];
    bool is_range_described[MAX_OPEN_RANGES];
    struct map sampled_threads; // The name that each one's track has, plus one.
    struct map callback_names;
    struct map defined_graphs;                       // The outlines that the file has.
    struct buffer shown_communicators, shown_series; // What the file has of each.
    struct means means;     // Of all that was timed so far. No checkpoint has them.
    struct map kernel_keys; // By name.
};

struct thread_ranges {
    uint32_t described_domains;
    uint64_t open_levels[MAX_DOMAINS]; // A bit for each depth. A dropped push leaves a hole.
    struct buffer pushes; // The open ranges' records, for the next segment to begin with.
};

struct encoder;
struct call_track;

// For a new file.
void timeline_forget_tracks(struct timeline *timeline);
void encode_work(struct encoder *encoder, const struct work_record *work, uint64_t ticks);
void encode_means_take(struct encoder *encoder, const struct work_record *work);
void encode_means(struct encoder *encoder);

// encode_graphs.c. These take the id of a graph_launch, which may be zero.
// Writes its outline if the file lacks that. No event may be open.
void graph_define(struct encoder *encoder, arena_id launch);
void graph_add_launch(struct event_writer *events, arena_id launch);
void graph_add_census(struct event_writer *events, arena_id launch);
// How often each name has run in graphs, since a segment has no room for every graph of a run.
void encode_earlier_nodes(struct encoder *encoder);

// encode_collectives.c
void encode_collective(struct encoder *encoder, const struct call_track *track,
                       const struct record *record, uint64_t time_ns);
// Writes what the file lacks. A series that is still growing can wait, unless `includes_busy`.
void encode_collective_totals(struct encoder *encoder, bool includes_busy);

void encode_link(struct encoder *encoder, const struct link_record *link);
// Fills and closes the begin event that is open on the thread's track.
void encode_callback(struct encoder *encoder, const struct call_track *track,
                     const struct callback_record *callback);
void encode_range(struct encoder *encoder, struct call_track *track, const struct record *record,
                  uint64_t time_ns);
// Ends a thread's open ranges in one segment, and begins them again in the next.
void ranges_suspend(struct encoder *encoder, struct call_track *track);
void ranges_resume(struct encoder *encoder, struct call_track *track);
