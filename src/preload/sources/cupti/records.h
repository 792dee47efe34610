// The leading fields of CUPTI's records, which have kept their places since CUDA 11. They are
// declared here so that the build needs no toolkit, and a test holds them against the headers.
#pragma once

#include <stdint.h>

enum activity_kind {
    ACTIVITY_COPY = 1,
    ACTIVITY_FILL = 2,
    ACTIVITY_KERNEL = 10,
    ACTIVITY_PEER_COPY = 22
};
enum activity_memory {
    ACTIVITY_PAGEABLE = 1,
    ACTIVITY_PINNED = 2,
    ACTIVITY_ARRAY = 4
};
enum {
    CALLBACKS_OF_DRIVER = 1,
    CALLBACKS_OF_RUNTIME = 2,
    CALLBACK_ON_ENTRY = 0
};

struct activity_kernel {
    uint32_t kind;
    uint16_t configuration, registers;
    uint64_t cache;
    uint64_t start, end, completed;
    uint32_t device, context, stream;
    uint32_t grid[3], block[3];
    uint32_t static_shared, dynamic_shared, local_memory[2];
    uint32_t correlation;
    uint64_t grid_id;
    const char *name;
    uint64_t unused[4];
    uint64_t graph_node;
};

// Copies and fills alike. A copy between devices has four more words before the correlation.
struct activity_transfer {
    uint32_t kind;
    uint8_t direction, source_memory, target_memory, flags;
    uint64_t bytes;
    uint64_t start, end;
    uint32_t device, context, stream;
    union {
        struct {
            uint32_t correlation;
            uint32_t unused[4];
            uint32_t graph_node[2];
        } own;
        struct {
            uint32_t ends[4];
            uint32_t correlation;
            uint32_t unused[2];
            uint32_t graph_node[2];
        } peer;
    };
};

struct callback_data {
    uint32_t site;
    uint64_t unused[7];
    uint32_t correlation;
};
