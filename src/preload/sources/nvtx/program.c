// What the Python package calls from inside the program. Any thread may call these.
#include "preload/session/session.h"
#include "preload/sources/nvtx/ranges.h"
#include "preload/sources/timing/gate.h"

#include <stdio.h>

#define EXPORT(type, name, ...)                                                                    \
    EXPORTED type cutrace_##name(__VA_ARGS__);                                                     \
    type cutrace_##name(__VA_ARGS__)

static struct range_record *named(struct range_record *range, const char *name)
{
    memset(range, 0, offsetof(struct range_record, text));
    snprintf(range->text, sizeof range->text, "%s", name);
    return range;
}

EXPORT(void, push_range, const char *name)
{
    struct range_record range;
    ranges_push(named(&range, name));
}

EXPORT(void, pop_range, void)
{
    ranges_pop(0);
}

// Such a range belongs to no thread, and need not nest.
EXPORT(uint64_t, start_range, const char *name)
{
    struct range_record range;
    return ranges_start(named(&range, name));
}

EXPORT(void, end_range, uint64_t id)
{
    ranges_stop(id);
}

EXPORT(void, set_recording, int is_on)
{
    session_set_recording(is_on);
    if (is_on)
        atomic_store(&gpu_gate_is_open, true);
}

// Puts all so far in the trace, and returns its path. NULL if the process has not called CUDA.
EXPORT(const char *, flush, void)
{
    return session_flush() ? ring_first_path(&session_pool()->header) : NULL;
}
