// Names the operations that the model of the queues does not know to have finished. Start with all
// zeros.
#pragma once

#include "analysis/model/model.h"
#include "reader/decode.h"

struct queued_operation {
    uint64_t start_ns, end_ns; // Of its call.
    const char *name;
    int tid;
};

enum certainty {
    PERHAPS_FINISHED,  // Nothing was timed, and nothing has waited for it.
    SURELY_UNFINISHED, // Something from the first to the last.
    SURELY_RUNNING,    // The first, which is also the last.
};

struct unfinished_stream {
    uint64_t handle;                     // 1 for the legacy stream, and 2 for a thread's own.
    struct queued_operation first, last; // The oldest unfinished operation is in this range.
    uint64_t count;
    bool reaches_further_back;
    const char *first_collective; // NCCL's, or NULL.
    enum certainty certainty;
    unsigned device;
};

struct unfinished {
    struct buffer streams; // In the model's positions.
    size_t remembered;     // Operations, in all of them.
    struct buffer overdue;
    uint64_t awaited_devices; // By calls in flight.
};

void unfinished_take_item(struct unfinished *unfinished, const struct model *model,
                          const struct item *item, const struct decoded *decoded);
void unfinished_take_call(struct unfinished *unfinished, const struct activity *call);
// Appends an unfinished_stream for each, and readies it for the next process.
void unfinished_finish(struct unfinished *unfinished, const struct model *model,
                       struct buffer *streams);
