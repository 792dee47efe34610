// NCCL's operations, as the trace names them, and the choice of those that every rank times.
#pragma once

#include "base/map.h"

// The first four cannot end on one rank until they have begun on all.
// clang-format off
#define COLLECTIVE_KINDS(X) \
    X(ALL_REDUCE, "AllReduce") X(ALL_GATHER, "AllGather") X(REDUCE_SCATTER, "ReduceScatter") \
    X(ALL_TO_ALL, "AlltoAll") X(BROADCAST, "Broadcast") X(REDUCE, "Reduce") X(GATHER, "Gather") \
    X(SCATTER, "Scatter") X(SEND, "Send") X(RECEIVE, "Recv")
// clang-format on

enum collective_kind {
#define X(name, text) COLLECTIVE_##name,
    COLLECTIVE_KINDS(X)
#undef X
    COLLECTIVE_KIND_COUNT
};

static inline const char *collective_name(uint64_t kind)
{
#define X(name, text) text,
    static const char *const names[] = {COLLECTIVE_KINDS(X)};
#undef X
    return names[kind % COLLECTIVE_KIND_COUNT];
}

static inline bool collective_involves_all(uint64_t kind)
{
    return kind <= COLLECTIVE_ALL_TO_ALL;
}

static inline bool collective_has_peer(uint64_t kind)
{
    return kind >= COLLECTIVE_SEND;
}

// One in this many is timed, around that sequence number. Traces depend on both of these.
static inline uint64_t collective_period(uint64_t sequence)
{
    return min_u64(sequence / 256 + 1, 128);
}

static inline bool collective_is_chosen(uint64_t communicator, uint64_t sequence)
{
    return (uint32_t)hash_integer(communicator + sequence) %
               (uint32_t)collective_period(sequence) ==
           0;
}
