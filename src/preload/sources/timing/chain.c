#include "preload/sources/timing/chain.h"

#include "base/os/clock.h"
#include "encode/work_done.h"
#include "preload/session/session.h"
#include "preload/sources/timing/queues.h"
#include "preload/sources/timing/side_stream.h"
#include "preload/sources/timing/timing.h"

// Under the lock. All streams and threads share the queue, so there is one chain.
static struct {
    uint32_t stream_serial; // Of the last launch, or zero.
    uint32_t burst;
    struct operation *open;
} chain;
static _Atomic bool has_chain;

bool chain_is_needed(void)
{
    return queues_are_few() && session_settings()->gpu != GPU_ALL;
}

// What follows is no part of the same stretch of measured time.
static void drop_open(void)
{
    if (!chain.open)
        return;
    chain.open->stream->has_missed = true;
    operation_release(chain.open);
    chain.open = NULL;
    gpu.burst++;
}

bool chain_extend(const struct stream_identity *identity, bool waits)
{
    gpu_lock();
    const struct stream *stream = stream_for(identity);
    uint32_t serial = stream ? stream->tag.serial : 0;
    bool follows = waits && serial && serial == chain.stream_serial && chain.burst == gpu.burst;
    if (!follows)
        drop_open();
    struct operation *open = chain.open;
    chain.open = NULL;
    chain.stream_serial = serial;
    chain.burst = gpu.burst;
    has_chain = true;
    gpu_unlock();
    if (open && !operation_record_event(open, open->end_event)) {
        operation_abandon(open, true);
    } else if (open) {
        open->closed_ns = clock_now_ns();
        gpu_lock();
        timing_submit(open);
        gpu_unlock();
    }
    return follows;
}

void chain_hold(struct operation *operation)
{
    // Another thread may have launched meanwhile.
    bool is_last = !chain.open && chain.stream_serial == operation->work.stream.serial &&
                   operation->stream->newest_operation == operation->number;
    drop_open();
    chain.open = operation;
    if (!is_last)
        drop_open();
}

void chain_break(struct observed_call *observed)
{
    (void)observed;
    gpu_lock();
    drop_open();
    chain.stream_serial = 0;
    has_chain = false;
    gpu_unlock();
}

const struct observer *chain_observer_for(const struct api_function *function)
{
    bool may_enqueue = function->stream.size && function->role != API_GETTER &&
                       !effect_waits(function->effect) && function->effect != API_QUERIES_STREAM;
    return may_enqueue ? OBSERVER(chain_break, .gate = &has_chain) : NULL;
}
