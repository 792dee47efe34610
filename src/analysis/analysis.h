// Runs passes over the model of each process in any number of traces. Every verb that reads a trace
// is one or more passes. They print nothing, and never exit. Start with all zeros.
#pragma once

#include "analysis/model/model.h"
#include "reader/reader.h"

// Any of its functions may be NULL. Passes are called in the order in which they were added.
struct pass {
    void *state;
    enum depth depth; // The model is empty below READS_EVENTS.
    bool takes_calls; // As items. Every pass gets those that never returned.
    void (*begin)(void *state, struct model *model);
    // In the file's order. False if the trace has too much to hold.
    bool (*item)(void *state, const struct model *model, const struct item *item,
                 const struct decoded *decoded);
    // In order of time, once the model has taken it.
    void (*event)(void *state, const struct model *model, const struct activity *activity);
    // The process has ended, and the model is finished.
    void (*end)(void *state, struct model *model);
    // After every pass's `end`.
    void (*release)(void *state, struct model *model);
};

enum {
    MAX_PASSES = 12
};

struct analysis {
    struct reader reader;
    struct stacks stacks; // Those that were resolved last until analysis_free().
    struct model *model;
    struct activity blank;
    size_t pass_count;
    struct pass passes[MAX_PASSES];
};

void analysis_add_pass(struct analysis *analysis, struct pass pass);
// A trace_visitor, for inputs.h.
void analysis_add_trace(struct item_reader *items, const char *path, void *analysis);
// Ends the last process.
void analysis_finish(struct analysis *analysis);
// Both of those, for files and folders. Returns the exit status.
int analysis_read(struct analysis *analysis, char **paths, int count);
void analysis_free(struct analysis *analysis);
