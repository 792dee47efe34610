#include "preload/session/thread_names.h"

#include <stdio.h>

static _Atomic uint64_t entries[QUEUE_COUNT];

static name_id name_of(int tid)
{
    uint64_t entry = atomic_load(&entries[(uint32_t)tid % QUEUE_COUNT]);
    return entry >> 32 == (uint32_t)tid ? (name_id)entry : 0;
}

void thread_names_set(int tid, name_id name)
{
    if (name || name_of(tid))
        atomic_store(&entries[(uint32_t)tid % QUEUE_COUNT], (uint64_t)(uint32_t)tid << 32 | name);
}

struct thread_name thread_names_get(int tid, struct thread_name fallback)
{
    name_id name = name_of(tid);
    if (name)
        snprintf(fallback.text, sizeof fallback.text, "%s", names_text(name));
    return fallback;
}
