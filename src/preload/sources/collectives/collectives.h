// Records NCCL's operations. NCCL describes each in the payload of an NVTX range, however it is
// linked or reached, and that leaves its one slot for a profiler plugin free. Any thread may call.
#pragma once

#include "base/arena/frames.h"
#include "base/buffer.h"

// nvtxPayloadData_t.
struct nvtx_payload {
    uint64_t schema;
    size_t size;
    const void *bytes;
};

// For the ranges of NCCL's domain. `payload` may be NULL.
void collectives_push(const char *name, const struct nvtx_payload *payload);
void collectives_pop(const struct nvtx_payload *payload);

// Some operations that are alike, in a graph.
struct replayed_collectives {
    uint64_t bytes;
    uint32_t count;
    uint16_t series, unused;
    uint64_t stack; // Of the first one's capture.
};

// After this thread's launch went into a graph. Returns an id for what that node does, or zero.
arena_id collectives_take_captured(void);
// Adds what that id stands for to an array of those.
void collectives_list(struct buffer *list, arena_id captured, stack_id stack);
// After each launch of the graph.
void collectives_replay(const struct buffer *list);
