// What the kernel says of this process's threads. For the writer thread.
#pragma once

#include "base/arena/names.h"
#include "format/schema.h"

// Zeros where the kernel keeps no such counts.
struct task_times {
    uint64_t run_ns, wait_ns; // On a core, and waiting for one.
    uint64_t turns;
};

struct task_state {
    enum sampled_state state;
    uint64_t futex; // That it sleeps on, or zero.
};

struct task_times task_times(int tid);
struct task_state task_state(int tid);
name_id task_name(int tid);
