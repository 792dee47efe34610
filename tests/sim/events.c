// Events. SIM_DRIFT_PPM makes the device's clock run that much faster than the host's.
#include "sim.h"

#include <stdlib.h>
#include <time.h>

struct event {
    struct object object;
    unsigned flags;
    uint64_t recorded;
    uint64_t reached;
    struct timespec time;
};

static _Atomic unsigned long stale_uses;

unsigned long sim_stale_uses(void)
{
    return stale_uses;
}

unsigned long sim_timed_records(CUstream stream)
{
    return stream->timed_records;
}

static int check_handle(const struct event *event)
{
    stale_uses += sim_is(event, DEAD);
    return sim_is(event, EVENT) ? SUCCESS : INVALID_HANDLE;
}

int cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(cuEventCreate, NEEDS_CONTEXT);
    REQUIRE(event && flags < 8, INVALID_VALUE);
    *event = sim_create(EVENT, sizeof **event, sim_current_context());
    (*event)->flags = flags;
    return SUCCESS;
}

int cuEventDestroy_v2(CUevent event)
{
    ENTER(cuEventDestroy_v2, NEEDS_INIT);
    PASS_ON(check_handle(event));
    event->object.kind = DEAD;
    return SUCCESS;
}

static void run_record(const struct operation *operation)
{
    struct event *event = operation->target;
    LOCKED();
    clock_gettime(CLOCK_MONOTONIC, &event->time);
    event->reached = max_u64(event->reached, operation->size);
}

static void run_wait(const struct operation *operation)
{
    const struct event *event = operation->target;
    LOCKED();
    while (event->reached < operation->size)
        pthread_cond_wait(&sim_changed, &sim_lock);
}

static struct operation wait_for(struct event *event)
{
    LOCKED();
    return (struct operation){run_wait, .target = event, .size = event->recorded,
                              .type = NODE_EMPTY};
}

int sim_record(struct stream *queue, CUevent event)
{
    PASS_ON(check_handle(event));
    REQUIRE(queue && (queue->object.context == event->object.context ||
                      queue->object.context->primary == event->object.context),
            INVALID_HANDLE);
    queue->timed_records += !(event->flags & EVENT_WITHOUT_TIME);
    struct operation record = {run_record, .target = event, .size = wait_for(event).size + 1,
                               .runs_after_error = true, .type = NODE_EMPTY};
    // An idle stream reaches the event at once, and needs no thread for that.
    if (sim_is_idle(queue))
        run_record(&record);
    else
        PASS_ON(sim_enqueue(queue, record));
    LOCKED();
    if (!queue->capture)
        event->recorded = record.size;
    return SUCCESS;
}

int cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(cuEventRecord, NEEDS_CONTEXT);
    return sim_record(sim_stream(stream, false), event);
}

// It follows only one of the streams that are busy.
int cuCtxRecordEvent(CUcontext context, CUevent event)
{
    ENTER(cuCtxRecordEvent, NEEDS_INIT);
    REQUIRE(!sim_active_captures, CAPTURE_UNSUPPORTED);
    struct stream *last = context->legacy_stream;
    for (struct object *object = sim_objects; object; object = object->next)
        if (object->kind == STREAM && object->context == context &&
            !sim_is_idle((struct stream *)object))
            last = (struct stream *)object;
    return sim_record(last, event);
}

int cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    (void)flags;
    ENTER(cuStreamWaitEvent, NEEDS_CONTEXT);
    PASS_ON(check_handle(event));
    return sim_enqueue(sim_stream(stream, false), wait_for(event));
}

static int check_event(const struct event *event, bool waits)
{
    PASS_ON(check_handle(event));
    LOCKED();
    PASS_ON(sim_check_unsafe_call());
    while (waits && event->reached < event->recorded)
        pthread_cond_wait(&sim_changed, &sim_lock);
    return event->reached < event->recorded ? NOT_READY : event->object.context->sticky_error;
}

int cuEventQuery(CUevent event)
{
    ENTER(cuEventQuery, NEEDS_INIT);
    return check_event(event, false);
}

int cuEventSynchronize(CUevent event)
{
    ENTER(cuEventSynchronize, NEEDS_INIT);
    return check_event(event, true);
}

int cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    ENTER(cuEventElapsedTime, NEEDS_INIT);
    PASS_ON(check_event(start, false));
    PASS_ON(check_event(end, false));
    LOCKED();
    REQUIRE(start->recorded && end->recorded, INVALID_HANDLE);
    const char *drift = getenv("SIM_DRIFT_PPM");
    double elapsed = (double)(end->time.tv_sec - start->time.tv_sec) * 1e3 +
                     (double)(end->time.tv_nsec - start->time.tv_nsec) / 1e6;
    *milliseconds = (float)(elapsed * (1 + (drift ? strtod(drift, NULL) : 0) / 1e6));
    return SUCCESS;
}
