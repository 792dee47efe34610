// The traces that a reading verb was given: files, folders, or - for standard input. What a trace's
// process has left in its ring is read as part of it.
#pragma once

#include "reader/items.h"
#include "reader/ring/ring_stream.h"

// Set it if a verb prints as it reads, so that progress is not drawn among its lines.
extern bool inputs_are_printed_at_once;
// Set it for a second pass, so that nothing is said twice.
extern bool inputs_are_read_again;

typedef void trace_visitor(struct item_reader *reader, const char *path, void *context);

// Visits every trace that can be opened, and says on stderr which were cut or could not be read.
// Returns the exit status: a cut is not a failure.
int inputs_visit(char **paths, int count, trace_visitor *visit, void *context);
// The same for a process's newest files, or for its ring alone if they are out of reach.
int inputs_visit_process(const struct ring *ring, trace_visitor *visit, void *context);
// Only its state at this moment. False if it has ended.
bool inputs_visit_status(const struct ring *ring, trace_visitor *visit, void *context);

struct input {
    char *path;
    struct trace_identity identity;
    size_t group, position;
};

// Lists the files, with each run's segments together and in order. False if a folder is bad.
bool inputs_list(char **paths, int count, struct buffer *inputs);
// The same as inputs_visit(), for files that are listed already.
int inputs_visit_listed(const struct input *inputs, size_t count, trace_visitor *visit,
                        void *context);
// How many of them belong to the first one's run.
size_t inputs_in_run(const struct input *inputs, size_t count);
void inputs_start_progress(const struct buffer *inputs, unsigned passes);
void inputs_free(struct buffer *inputs);
bool inputs_is_folder(const char *path);

// One file, with its ring.
struct open_input {
    struct ring_stream stream; // No child if it is only the file.
    enum ring_state state;
};

struct open_input inputs_open(struct packet_reader *reader, const char *path);
// Closes the reader, and says how the reading ended, if not well. False for a failure.
bool inputs_close(struct packet_reader *reader, struct open_input input, const char *path);

// Writes a run's files and its ring as one new file. `trace` is its newest file, or NULL.
bool inputs_copy_ring(const struct ring *ring, const char *trace, const char *output);
// For a trace with no ring: true if it is whole, and otherwise says what is wrong.
bool inputs_explain_state(const char *path);
