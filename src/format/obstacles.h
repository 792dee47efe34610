// Why the nodes of a graph get no times. Traces and JSON hold the keys, so those never change.
#pragma once

#include "base/common.h"

#include <string.h>

// The first few leave some counts unknown too.
// clang-format off
#define OBSTACLES(X) \
    X(UNSEEN, "unseen", "cutrace could not follow what it holds") \
    X(CONDITIONAL, "conditional", "the device decides how often its conditional nodes run") \
    X(DEVICE_CONTROL, "device_control", "kernels may change or launch it") \
    X(SETTING, "setting", "CUTRACE_GRAPHS=counts is set") \
    X(COLLECTIVES, "collectives", "it has collectives, which other ranks wait for") \
    X(MEMORY_NODES, "memory_nodes", "it allocates or frees memory") \
    X(SIGNALS, "signals", "it has semaphores, memory operations or unknown nodes") \
    X(CONTEXTS, "contexts", "it is used in several contexts") \
    X(THREADS, "threads", "several threads use it at once") \
    X(UPDATES, "updates", "a copy of it could not follow its updates") \
    X(PROFILER, "profiler", "another profiler is in use") \
    X(QUEUES, "queues", "CUDA_DEVICE_MAX_CONNECTIONS is under 3") \
    X(MEMORY, "memory", "the device is short of memory") \
    X(ROOM, "room", "a timed copy of it did not fit in 32 MiB with the others") \
    X(BUDGET, "budget", "timing it would have cost too much") \
    X(DRIVER, "driver", "the driver refused a timed copy of it, or is older than CUDA 12.5") \
    X(RARE, "rare", "it ran too seldom to be sampled") \
    X(BUSY, "busy", "the device was never idle, so cutrace could not safely load its own kernel")
// clang-format on

enum obstacle {
    NO_OBSTACLE,
#define X(name, key, text) OBSTACLE_##name,
    OBSTACLES(X)
#undef X
    OBSTACLE_COUNT
};

static inline const char *obstacle_key(enum obstacle obstacle)
{
#define X(name, key, text) key,
    static const char *const keys[] = {"", OBSTACLES(X)};
#undef X
    return keys[obstacle % OBSTACLE_COUNT];
}

static inline const char *obstacle_text(enum obstacle obstacle)
{
#define X(name, key, text) text,
    static const char *const texts[] = {"", OBSTACLES(X)};
#undef X
    return texts[obstacle];
}

static inline enum obstacle obstacle_for_key(const char *key)
{
    enum obstacle obstacle = OBSTACLE_COUNT - 1;
    while (obstacle && strcmp(obstacle_key(obstacle), key) != 0)
        obstacle--;
    return obstacle;
}

static inline bool obstacle_hides_counts(enum obstacle obstacle)
{
    return obstacle && obstacle <= OBSTACLE_DEVICE_CONTROL;
}
