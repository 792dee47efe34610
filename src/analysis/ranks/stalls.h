// Which operations are stuck, who has entered each and who has not, and the ranks at the root of
// it all. It goes by how many operations each member has entered. Start with all zeros.
#pragma once

#include "analysis/ranks/job.h"

// Members that entered one operation alike.
struct stall_party {
    const struct rank_operation *operation; // NULL if it is no longer known.
    const struct user_frames *frames;       // Never NULL.
    struct buffer processes;
};

// Lists of processes hold their positions in the job.
struct stall {
    const struct communicator *communicator;
    uint64_t sequence;
    uint64_t age_ns;       // The longest wait in it.
    struct buffer parties; // Largest first. More than one is a mismatch.
    struct buffer waiting; // Those of them that do nothing else.
    struct buffer absent;  // They have not entered it, or cannot run it.
    bool has_root;
};

struct stalls {
    struct buffer each; // Those at a root come first.
    struct buffer roots;
    bool is_circle; // The roots wait for each other.
};

void stalls_find(struct stalls *stalls, const struct job *job);
void stalls_free(struct stalls *stalls);

// stall_text.c. Both append whole sentences.
void stall_describe(const struct job *job, const struct stall *stall, struct buffer *text);
void stalls_describe_roots(const struct job *job, const struct stalls *stalls, struct buffer *text);

static inline bool stall_is_mismatch(const struct stall *stall)
{
    return BUFFER_COUNT(&stall->parties, struct stall_party) > 1;
}
