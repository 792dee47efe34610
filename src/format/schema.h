// The field numbers and words of the trace format. docs/format.md explains them.
#pragma once

#include "base/common.h"

enum {
    TRACE_FORMAT_VERSION = 1
};

// Readers refuse what passes these, and the writer stays well inside them.
#define TRACE_MAX_PACKET MIB
#define TRACE_MAX_CHUNK MIB
#define TRACE_MAX_LABEL_BYTES (512 * MIB)
enum {
    TRACE_MAX_EXPANSION = 2000,
    TRACE_MAX_DEPTH = 64,
    TRACE_MAX_SEQUENCES = 1 << 16,
    TRACE_MAX_TRACKS = 1 << 22,
};

// Perfetto's messages.
enum {
    TRACE_PACKET = 1
};
enum {
    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE_ID = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_PROFILE = 37,
    PACKET_DEFLATE_CHUNK = 50,
    PACKET_DEFAULTS = 59,
    PACKET_TRACK_DESCRIPTOR = 60,
    PACKET_ZSTD_CHUNK = 133,
    PACKET_CUTRACE = 10777,
    PACKET_LEDGER = 10778, // See memory_schema.h.
    PACKET_MEANS = 10779,  // See means.h.
};
enum {
    SEQUENCE_CLEARED = 1,
    SEQUENCE_NEEDS_STATE = 2
};
enum {
    SNAPSHOT_CLOCK = 1
};
enum {
    PROFILE_DUMP = 5,
    DUMP_PID = 1,
    DUMP_TIME = 9
};
enum {
    CLOCK_FIELD_ID = 1,
    CLOCK_FIELD_TIMESTAMP = 2,
    CLOCK_FIELD_IS_INCREMENTAL = 3
};
enum {
    TRACE_CLOCK_COARSE = 4,
    TRACE_CLOCK_BOOTTIME = 6,
    TRACE_CLOCK_INCREMENTAL = 64
};
enum {
    DEFAULTS_TRACK_EVENT = 11,
    DEFAULTS_CLOCK_ID = 58
};
enum {
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    TRACK_MERGING = 15
};
enum {
    COUNTER_UNIT = 3,
    UNIT_BYTES = 3
};
// Perfetto draws sibling tracks of one name as one, and then cannot bind a flow to them.
enum track_merging {
    MERGE_BY_NAME = 1,
    MERGE_NEVER = 2
};
enum {
    PROCESS_PID = 1,
    PROCESS_CMDLINE = 2,
    PROCESS_NAME = 6
};
enum {
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5
};
enum {
    EVENT_CATEGORY = 3,
    EVENT_ARG = 4,
    EVENT_LEGACY = 6,
    EVENT_TYPE = 9,
    EVENT_NAME = 10,
    EVENT_TRACK = 11,
    EVENT_INLINE_NAME = 23,
    EVENT_COUNTER_VALUE = 30
};
enum {
    LEGACY_PHASE = 2,
    LEGACY_ID = 6,
    LEGACY_BINDS_TO_ENCLOSING = 12
};
enum event_type {
    EVENT_BEGIN = 1,
    EVENT_END = 2,
    EVENT_INSTANT = 3,
    EVENT_COUNTER = 4,
    // Never stored. The reader gives these types to a PACKET_LEDGER and a PACKET_MEANS.
    EVENT_LEDGER = 100,
    EVENT_MEANS
};
enum {
    ARG_NAME = 1
};
// An argument's type is the number of the field that holds its value.
enum arg_type {
    ARG_BOOL = 2,
    ARG_UNSIGNED = 3,
    ARG_SIGNED = 4,
    ARG_DOUBLE = 5,
    ARG_TEXT = 6,
    ARG_ADDRESS = 7,
    ARG_LABEL = 17,
};
// A label is interned text. Its kind is the number of its field in InternedData.
enum label_kind {
    LABEL_CATEGORY = 1,
    LABEL_EVENT = 2,
    LABEL_KEY = 3,
    LABEL_VALUE = 29
};
enum {
    LABEL_ID = 1,
    LABEL_TEXT = 2
};

// cutrace's own message, in PACKET_CUTRACE.
enum {
    CUTRACE_FORMAT = 1,
    CUTRACE_UNSTORED_CALLS = 2,
    CUTRACE_IS_NOTICE = 3,
    CUTRACE_IS_COMPLETE = 4,
    CUTRACE_RUN_ID = 5,
    CUTRACE_SEGMENT = 6,
};

// Which process's trace a file is, and which of its segments, from 1. Zeros if it does not say.
struct trace_identity {
    uint64_t run_id;
    uint64_t segment;
};

// Instant events in this category describe the run.
#define NOTE_CATEGORY "cutrace"
#define NOTE_PROCESS "Process"
#define NOTE_DRIVER "Driver"
#define NOTE_DEVICE "Device"
#define NOTE_UNKNOWN_PYTHON "Unknown Python"
#define NOTE_UNKNOWN_TORCH "Unknown PyTorch"
#define NOTE_FOLDED "Folded calls"
#define NOTE_DROPPED "Dropped calls"
#define NOTE_DROPPED_EVENTS "Dropped events"
#define NOTE_FOLDED_HISTORY "Folded memory history"
#define NOTE_LOST_OBJECTS "Lost memory objects"
#define NOTE_COST "Cost"
#define NOTE_MEMORY_JUMP "Memory jump"
#define NOTE_UNRECORDED "Unrecorded calls"
#define NOTE_STARTED "Recording started"
#define NOTE_STOPPED "Recording stopped"
#define NOTE_EARLIER "Earlier calls"
#define NOTE_EARLIER_WORK "Earlier work"
#define NOTE_EARLIER_PLACE "Earlier work of a stack"
#define NOTE_EARLIER_NODES "Earlier graph nodes"
#define NOTE_GRAPH "Graph"
#define NOTE_GRAPH_NODES "Graph nodes" // These follow their NOTE_GRAPH.
#define NOTE_SEGMENT "Segment"         // The notes before it repeat earlier segments.
#define NOTE_LAST_CALL "Last call"
#define NOTE_BLOCKED "Blocked call"
#define NOTE_UNFINISHED "Unfinished work"
#define NOTE_ENDING "Ending"
#define NOTE_INIT "CUDA started"
#define NOTE_UNKNOWN_POOL "Unknown pool"
#define NOTE_LOADER "Driver loaded"
#define NOTE_CORE "Core dumps"
#define NOTE_COMMUNICATOR "Communicator"
#define NOTE_COLLECTIVES "Collectives so far"

// Why a file ends, unless its process finished it.
#define ENDING_ROTATED "rotated"
#define ENDING_RUNNING "running"
#define ENDING_RECOVERED "recovered"

// Slices that are not calls. Device work has a category for each enum work_kind.
#define CATEGORY_KERNEL "gpu_kernel"
#define CATEGORY_COPY "gpu_copy"
#define CATEGORY_FILL "gpu_memset"
#define CATEGORY_GRAPH "gpu_graph"
#define CATEGORY_EVENT "gpu_event"
#define CATEGORY_GAP "gpu_gap"
#define CATEGORY_CALLBACK "callback"
#define CATEGORY_NVTX "nvtx"

// An instant for each of NCCL's operations, named as in collectives.h.
#define CATEGORY_COLLECTIVE "collective"

// An instant for each thread that the sampler looked at, named by its state.
#define CATEGORY_SAMPLE "host_sample"
// clang-format off
#define SAMPLED_STATES(X) \
    X(UNKNOWN, "unknown") X(RUNNING, "running") X(SLEEPING, "sleeping") X(ON_DISK, "disk") \
    X(WANTS_CORE, "waiting for a core") X(WANTS_GIL, "waiting for the GIL") \
    X(WANTS_INPUT, "waiting for input") X(COLLECTING, "collecting garbage")
// clang-format on
enum sampled_state {
#define X(name, text) THREAD_##name,
    SAMPLED_STATES(X)
#undef X
    SAMPLED_STATE_COUNT
};

static inline const char *sampled_state_name(enum sampled_state state)
{
#define X(name, text) text,
    static const char *const names[] = {SAMPLED_STATES(X)};
#undef X
    return names[state];
}

// In a stack, between the frames of a backward pass and those of the forward call that caused it.
#define REMARK_OF_BACKWARD "(backward of)"
#define REMARK_OF_BACKWARD_CALL "(in the backward pass that was started by)"

// Arguments that cutrace adds to the driver's own.
#define KEY_SYMBOL "symbol"
#define KEY_RESULT "result"
#define KEY_KERNEL "kernel"
#define KEY_BYTES "bytes"
#define KEY_DIRECTION "direction"
#define KEY_CAPTURED "captured"
#define KEY_UNTIMED "untimed"
#define KEY_CALL "call"
#define KEY_CATEGORY "category"
#define KEY_THREAD "tid"
#define KEY_COUNT "count"
#define KEY_ERRORS "errors"
#define KEY_DEVICE "device"
#define KEY_STREAM "stream"
#define KEY_QUEUED "queued_ns"
#define KEY_IN_GRAPH "in_graph"
#define KEY_GRAPH "graph_id"
#define KEY_TWIN "twin"
#define KEY_OBSTACLE "nodes_not_timed"
#define KEY_EXACT "exact"
#define KEY_CALL_DIRECTION "call_direction"
#define KEY_STACK "stack"
#define KEY_STACK_ID "stack_id"
#define KEY_CAUSE "cause"
#define KEY_START "start_ns"
#define KEY_RANK "rank"
#define KEY_TOTAL "total_ns"
#define KEY_FOLDED "folded"
#define KEY_DROPPED "dropped"
#define KEY_TIME "time_ns"
#define KEY_THREAD_NAME "thread"
#define KEY_STARTED "started"
#define KEY_ENDING "ending"
#define KEY_CONTINUES "continues"
#define KEY_HOLDS_GIL "holds_gil"
#define KEY_COMMUNICATOR "communicator"
#define KEY_SEQUENCE "sequence"
#define KEY_PEER "peer"
#define KEY_JOINS_GROUP "joins_group"
#define KEY_TOTAL_COUNT "total_count"
#define KEY_TOTAL_BYTES "total_bytes"
#define KEY_LOCAL_RANKS "local_ranks"
#define KEY_PARENT "parent"
#define KEY_SPLIT_KEY "key"
#define KEY_SIZE "size"
