// The payloads of the records that are not calls: device work, callbacks, links and NVTX ranges.
#pragma once

#include "format/memory_schema.h"
#include "pool/graph_record.h"
#include "pool/record.h"

enum {

    MAX_STREAMS = 4096,
    MAX_DOMAINS = 32,
    MAX_OPEN_RANGES = 1024,
    RANGE_MAX_TEXT = 1024,
};

// A moment inside a recorded call, where a flow can start or end. No serial, no call.
struct call_site {
    uint32_t thread_serial;
    int tid;
    uint64_t ticks;
};

enum stream_kind {
    STREAM_CREATED,
    STREAM_LEGACY,
    STREAM_PER_THREAD,
    STREAM_WHOLE_DEVICE
};

// Each record describes its stream in full, so that losing one record loses nothing else.
struct stream_tag {
    uint64_t id;
    uint32_t serial;
    uint16_t position; // Below MAX_STREAMS. A later stream may take it over.
    uint8_t device;
    uint8_t kind;
    name_id name;
    name_id device_name;
};

enum work_kind {
    WORK_KERNEL,
    WORK_COPY,
    WORK_FILL,
    WORK_GRAPH,
    WORK_EVENT,
    WORK_GAP
};
enum host_memory {
    HOST_NOT_INVOLVED,
    HOST_PAGEABLE,
    HOST_PINNED
};

struct work_record {
    uint64_t start_ns;
    uint64_t end_ns;
    struct stream_tag stream;
    struct call_site launch;
    struct call_site waiter; // A blocking call that began while this was the stream's last work.
    uint8_t kind;
    bool is_exact; // From CUPTI.
    bool is_in_graph;
    bool is_aside;  // It spans other work of its stream, which is timed apart.
    name_id name;   // Of a kernel.
    arena_id graph; // The graph_launch that it is, or is a node of.
    stack_id stack; // Of its call, or of a node's capture.
    union {
        struct {
            uint32_t grid[3], block[3];
            uint32_t shared_bytes;
            uint32_t registers;
        } kernel;
        struct {
            struct copy_summary asked; // As the call put it.
            uint8_t source, target;    // With unified addresses resolved.
            uint8_t host_memory;
        } copy;
        uint64_t event;
    };
};

struct link_record {
    struct call_site from;
    struct call_site to;
};

struct callback_record {
    struct call_site queued; // None for a graph's node, which is queued once and runs often.
    uint64_t stream;
    uint64_t offset; // Of the function in its module, or its address if it is in none.
    binary_id module;
    uint32_t status;
    bool has_status;
};

enum range_action {
    RANGE_PUSH,
    RANGE_POP,
    RANGE_MARK,
    RANGE_STOP
};

struct range_record {
    uint64_t earlier_ns; // When a stopped range began, or a push from before the recording.
    uint64_t payload;
    name_id domain_name;
    name_id category_name;
    uint32_t category;
    uint16_t level; // The depth of a push or pop; which open range a stop ends.
    uint8_t action;
    uint8_t domain;
    uint8_t payload_type;      // An enum arg_type, or 0.
    char text[RANGE_MAX_TEXT]; // The record ends with the terminator.
};
