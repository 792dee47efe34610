// The ring files of this user's traced processes, alive or dead.
#pragma once

#include "base/buffer.h"
#include "pool/header.h"

enum ring_state {
    RING_LIVE,
    RING_DEAD,
    RING_USELESS, // Its process is gone, and it has nothing to add to a trace.
    RING_FOREIGN, // Another build made it, or its header is damaged. It must be left as it is.
};

struct ring {
    char *path;
    enum ring_state state;
    bool is_held;              // By a process that still runs.
    char problem[1024];        // Why it is foreign, and what to do, as words to follow its path.
    struct ring_header header; // A foreign ring has at most `pid` and `pid_namespace`.
    // From its newest checkpoint. A size of zero means that nothing was stored.
    char trace[PATH_MAX];
    uint64_t trace_size;
    uint32_t segment, oldest_segment;
};

// False if it is not a ring file of this user. Free `path` afterwards.
bool ring_read(struct ring *ring, const char *path);
// Gives a foreign ring's problem as a diagnostic, once for each file. The look-ups below call it
// for any such ring that may be what they were asked for.
void ring_tell_problem(const struct ring *ring);
// CUTRACE_RINGS, or the default.
const char *rings_folder(void);
// Those in that folder, by rank and then by age.
void rings_list(struct buffer *rings);
void rings_list_live(struct buffer *rings);
void rings_free(struct buffer *rings);
// Looks in that folder, in the default one, and beside the trace.
bool ring_of_run(struct ring *ring, uint64_t run_id, const char *trace);
// Appends the live rings of a process and its descendants. False, with an error, if it has none, or
// if one is foreign.
bool rings_of_process(struct buffer *rings, const char *pid);
bool is_pid(const char *word);
