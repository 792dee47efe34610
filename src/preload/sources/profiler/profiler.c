// CUTRACE_START=profiler: cuProfilerStart and cuProfilerStop begin and end recording periods.
#include "preload/session/session.h"
#include "preload/sources/source.h"
#include "preload/sources/timing/gate.h"

// Even if the call fails: all that it does is tell a profiler.
static void start_or_stop(struct observed_call *observed)
{
    struct pool *pool = session_pool();
    bool starts = observed_function(observed) == API_cuProfilerStart;
    if (!pool || session_settings()->start.mode != START_PROFILER)
        return;
    // A second start must not put off the end that the first one set.
    if (starts != schedule_is_on(&pool->header.schedule))
        schedule_set(&pool->header.schedule, starts, clock_read_both(), 0);
    if (starts)
        atomic_store(&gpu_gate_is_open, true);
}

static const struct observer *observer_for(const struct api_function *function)
{
    switch (function->base) {
    case API_cuProfilerStart:
    case API_cuProfilerStop:
        return OBSERVER(.after = start_or_stop);
    default:
        return NULL;
    }
}

const struct source profiler_source = {.observer_for = observer_for};
