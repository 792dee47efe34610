#include "preload/sources/graphs/executables.h"

#include "base/memory.h"
#include "base/os/clock.h"
#include "preload/session/own_thread.h"

// A thread that keeps a claim this long is blocked by the program, or has jumped out of its call.
#define PATIENCE_NS NS_PER_SECOND

// Each takes a few mappings, of which a process may have only so many.
enum {
    MOST_EXECUTABLES = 8192
};

static struct map by_handle; // Under the lock.

// One that went with its context may have had this handle. What it held in the driver is gone.
struct executable *executable_add(uint64_t handle)
{
    struct executable *executable = memory_zeroed(sizeof *executable);
    if (executable)
        *executable = (struct executable){handle, .is_claimed = true};
    gpu_lock();
    struct executable *stale = as_pointer(map_get(&by_handle, handle));
    map_remove(&by_handle, handle);
    bool is_listed = executable && by_handle.count < MOST_EXECUTABLES &&
                     map_put(&by_handle, handle, (uintptr_t)executable);
    gpu_unlock();
    if (stale && !atomic_exchange(&stale->is_claimed, true)) {
        contents_free(&stale->contents);
        memory_free(stale);
    }
    if (is_listed)
        return executable;
    memory_free(executable);
    return NULL;
}

struct executable *executable_claim(uint64_t handle, arena_id *last_launch)
{
    for (uint64_t deadline_ns = 0;; nap_briefly()) {
        gpu_lock();
        struct executable *executable = as_pointer(map_get(&by_handle, handle));
        bool is_mine = executable && !atomic_exchange(&executable->is_claimed, true);
        bool waits = executable && !is_mine && !executable->missed_update &&
                     (!last_launch || executable->must_be_waited_for || !executable->launch);
        if (waits) {
            deadline_ns = deadline_ns ?: clock_now_ns() + PATIENCE_NS;
            waits = clock_now_ns() < deadline_ns;
        }
        if (executable && last_launch)
            *last_launch = executable->launch;
        if (executable && !is_mine && !waits) {
            executable->was_shared = true;
            executable->must_be_waited_for = false;
            executable->missed_update |= !last_launch;
        }
        gpu_unlock();
        if (!waits)
            return is_mine ? executable : NULL;
    }
}

void executable_remove(struct executable *executable)
{
    gpu_lock();
    map_remove(&by_handle, executable->handle);
    gpu_unlock();
    contents_free(&executable->contents);
    memory_free(executable);
}

void executables_visit(void (*visit)(struct executable *executable, const void *context),
                       const void *context)
{
    struct buffer claimed = {0};
    gpu_lock();
    buffer_reserve(&claimed, by_handle.count * sizeof(uint64_t));
    for (size_t i = 0; i < by_handle.capacity && !claimed.failed; i++) {
        struct executable *executable = as_pointer(by_handle.entries[i].value);
        if (executable && !atomic_exchange(&executable->is_claimed, true)) {
            executable->must_be_waited_for = true;
            buffer_append(&claimed, &by_handle.entries[i].value, sizeof(uint64_t));
        }
    }
    gpu_unlock();
    BUFFER_FOR_EACH(const uint64_t, address, &claimed) {
        struct executable *executable = as_pointer(*address);
        visit(executable, context);
        executable->must_be_waited_for = executable->has_twin_in_flight;
        executable_release(executable);
    }
    buffer_free(&claimed);
}

void executables_forget(void)
{
    by_handle = (struct map){0};
}
