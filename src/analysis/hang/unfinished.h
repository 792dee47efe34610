// Names the operations that the model of the queues does not know to have finished. Start with all
// zeros.
#pragma once

#include "analysis/model/model.h"
#include "reader/decode.h"

struct queued_operation {
    uint64_t start_ns, end_ns; // Of its call.
    const char *name;
    int tid;
    uint32_t group, stack, sighting; // The first is NO_GROUP unless it is work.
};

enum certainty {
    PERHAPS_FINISHED,  // Nothing was timed, and nothing has waited for it.
    SURELY_UNFINISHED, // Something from the first to the last.
    SURELY_RUNNING,    // The first, which is also the last.
};

enum {
    NODES_SHOWN = 8
};

struct unfinished_graph {
    const struct stack *stack; // Of its capture.
    size_t count;              // Of the kinds of nodes in it. Zero if there is no graph.
    struct unfinished_nodes {
        const char *name;
        const struct stack *stack;
        uint64_t count;
    } nodes[NODES_SHOWN]; // Collectives come first.
};

struct unfinished_stream {
    uint64_t handle;                     // 1 for the legacy stream, and 2 for a thread's own.
    struct queued_operation first, last; // The oldest unfinished operation is in this range.
    uint64_t count;
    bool reaches_further_back;
    const char *first_collective; // NCCL's, or NULL.
    enum certainty certainty;
    unsigned device;
    const struct stack *stack;     // Of the first's call, or NULL.
    struct unfinished_graph graph; // The first among them.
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
// Appends a queued_operation for all the work that is unfinished so far, oldest first. It is that
// of this device, if that has any.
void unfinished_list(struct unfinished *unfinished, const struct model *model, unsigned device,
                     struct buffer *operations);
// Appends an unfinished_stream for each, and readies it for the next process.
void unfinished_finish(struct unfinished *unfinished, const struct model *model,
                       struct buffer *streams);
