// The communicators of a set of processes, and who is in each. Start with all zeros.
#pragma once

#include "analysis/ranks/rank.h"

struct member {
    size_t process; // Its position in the job.
    const struct rank *rank;
    const struct rank_membership *membership;
    uint64_t own_rank; // In this communicator, or NO_MEMBER.
};

struct communicator {
    uint64_t id;
    uint64_t size;         // Zero if it is unknown. Not all members need have left a trace.
    struct buffer members; // In the order of their ranks in it, where those are known.
    uint64_t ranks_seen;   // A process that drives several devices is several.
};

struct job {
    struct buffer ranks; // Of pointers, which the caller adds, and which must outlive it.
    struct buffer communicators;
    struct map positions;
    struct map channels; // Of each process.
};

void job_connect(struct job *job);
void job_free(struct job *job);

// NULL if the process has never used it.
const struct rank_channel *job_channel(const struct job *job, size_t process,
                                       struct channel_key key);
// The member that sends and receives name so, or NULL.
const struct member *communicator_peer(const struct communicator *communicator,
                                       const struct member *asker, uint64_t peer);
// Such as "ranks 0-16, 18-63", for an array of positions. Without ranks it gives pids.
void job_name_ranks(const struct job *job, const struct buffer *positions, bool by_pid,
                    struct buffer *text);
void job_name_members(const struct job *job, const struct communicator *communicator,
                      struct buffer *text);

static inline size_t job_size(const struct job *job)
{
    return BUFFER_COUNT(&job->ranks, const struct rank *);
}

static inline const struct rank *job_rank(const struct job *job, size_t position)
{
    return BUFFER_ITEMS(&job->ranks, const struct rank *)[position];
}

static inline void job_add(struct job *job, const struct rank *rank)
{
    *MUST_PUSH(&job->ranks, const struct rank *) = rank;
}

static inline size_t communicator_member_count(const struct communicator *communicator)
{
    return BUFFER_COUNT(&communicator->members, struct member);
}
