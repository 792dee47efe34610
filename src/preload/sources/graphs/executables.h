// The program's executable graphs. A thread claims one for the length of a call that is about it.
#pragma once

#include "preload/sources/graphs/twin.h"

struct executable {
    uint64_t handle, context;
    int device;

    // Any thread may use these without a claim.
    _Atomic bool is_claimed;
    _Atomic bool must_be_waited_for; // Its order of launches is in cutrace's hands.
    _Atomic bool was_shared, missed_update;
    _Atomic arena_id launch; // The graph_launch of its last plain launch. An update clears it.

    struct contents contents;
    struct twin twin;
    enum obstacle obstacle; // That keeps it from a twin, for now or for good.
    bool was_updated_whole;

    // See replays.c.
    uint64_t launches, next_sample, samples;
    uint64_t updated_at; // The number of the launch that follows its last whole update.
    bool is_updated_often;
    uint64_t baton; // An event.
    bool baton_may_be_gone, is_armed, has_twin_in_flight;
};

// It comes claimed. NULL if there is no room.
struct executable *executable_add(uint64_t handle);
// NULL if it is unknown, or another thread has it. That thread is waited for, up to a limit, unless
// both only launch it and `launch` says what that runs. `last_launch` may be NULL, and is set even
// without a claim.
struct executable *executable_claim(uint64_t handle, arena_id *last_launch);
void executable_remove(struct executable *executable);
// Calls that with each one that nobody has claimed.
void executables_visit(void (*visit)(struct executable *executable, const void *context),
                       const void *context);
void executables_forget(void);

static inline void executable_release(struct executable *executable)
{
    atomic_store(&executable->is_claimed, false);
}
