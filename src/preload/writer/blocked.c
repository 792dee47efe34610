#include "preload/writer/blocked.h"

#include "preload/session/own_thread.h"
#include "preload/session/session.h"
#include "preload/session/thread.h"
#include "preload/unwind/capture.h"

#define FIRST_REPORT_NS (500 * NS_PER_MS)
#define LONGEST_SILENCE_NS (60 * NS_PER_SECOND)
// Far longer than a store takes to become visible to other cores. Waiting this long here spares
// every call a memory barrier.
#define SETTLING_NS (NS_PER_MS / 4)

// The serial of the queue whose thread is being walked.
static _Atomic uint32_t walked;

void blocked_calls_wait(void)
{
    while (thread_is_attached() && atomic_load(&walked) == this_thread.queue->serial)
        futex_wait(&walked, this_thread.queue->serial, NS_PER_MS);
}

void blocked_calls_forget(void)
{
    atomic_store(&walked, 0);
}

static bool has_new_records(struct pool *pool, const struct call_track *track)
{
    const struct block *block = pool_block(pool, track->block);
    return atomic_load(&block->used) != track->offset || atomic_load(&block->next);
}

// A thread that returns writes its record, and then looks for attention. So either this sees the
// record and leaves the stack alone, or the thread sees the request and waits.
static stack_id walk(struct pool *pool, const struct queue *queue, const struct call_track *track)
{
    const struct record *begin = open_record(&track->open[track->depth - 1]);
    atomic_store(&walked, queue->serial);
    atomic_fetch_or(&session_wants_attention, ATTENTION_TO_WALK);
    futex_wait(&walked, queue->serial, SETTLING_NS);
    struct registers caller = {atomic_load(&queue->caller.pc), atomic_load(&queue->caller.sp),
                               atomic_load(&queue->caller.fp)};
    // They may be those of an inner call, which has since returned.
    bool is_ours = caller.sp && call_frame(caller.sp) == begin->frame;
    stack_id stack = 0;
    if (is_ours && !has_new_records(pool, track) && atomic_load(&queue->state) == QUEUE_LIVE)
        stack = stack_capture(caller, &(struct other_thread){atomic_load(&queue->python_state),
                                                             queue->pthread, track->name.text});
    atomic_store(&walked, 0);
    atomic_fetch_and(&session_wants_attention, (uint8_t)~ATTENTION_TO_WALK);
    futex_wake(&walked);
    return stack;
}

bool blocked_calls_report(struct encoder *encoder)
{
    struct pool *pool = encoder->pool;
    bool has_written = false;
    for (size_t i = 0; i < BUFFER_COUNT(&encoder->tracks, struct call_track); i++) {
        struct call_track *track = &BUFFER_ITEMS(&encoder->tracks, struct call_track)[i];
        if (!track->serial || !track->depth || has_new_records(pool, track))
            continue;
        struct open_call *call = &track->open[track->depth - 1];
        uint64_t age_ns =
            encoder->clock.latest.ns - min_u64(encoder->clock.latest.ns, call->start_ns);
        if (age_ns < (call->report_age_ns ?: FIRST_REPORT_NS))
            continue;
        if (!call->report_age_ns && open_record(call)->kind == RECORD_BEGIN &&
            pool->header.settings.stacks != STACKS_NONE)
            call->stack = walk(pool, &pool->queues[i], track);
        call->report_age_ns = age_ns + min_u64(age_ns, LONGEST_SILENCE_NS);
        call_track_reveal(encoder, track);
        encode_blocked_call(encoder, track);
        has_written = true;
    }
    return has_written;
}
