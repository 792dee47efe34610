// Work on the legacy stream waits for every blocking stream, and they for it. The cost is the
// overlap that the work on either side of it could have had.
#include "analysis/findings/rule.h"

// The legacy stream belongs to a context, and so to all its threads.
struct state {
    uint64_t last_stream, last_until_ns, last_work_ns; // Of work on a blocking stream.
    struct culprit barrier;
    uint64_t barrier_ns;
    bool has_barrier;
};

static void watch(struct watch *watch)
{
    struct state *state = watch->of_device;
    const struct activity *now = watch->now;
    const struct stream *stream = now->stream;
    if (!is_work(now)) {
        // The work that was waited for could have overlapped nothing that comes after the wait.
        if (state->last_until_ns <= now->event->end_ns ||
            now->event->effect == API_WAITS_FOR_CONTEXT || stream->serial == state->last_stream)
            state->last_until_ns = state->has_barrier = 0;
    } else if (now->event->stream == STREAM_KEY_LEGACY &&
               now->event->time_ns < state->last_until_ns) {
        state->barrier_ns = (state->has_barrier ? state->barrier_ns : 0) + now->work_ns;
        state->barrier = culprit_of(now);
        state->has_barrier = true;
    } else if (stream->is_blocking) {
        uint64_t held_up_ns =
            state->barrier_ns + (stream->serial != state->last_stream ? now->work_ns : 0);
        if (state->has_barrier)
            blame(watch,
                  claim(watch, state->barrier, ITS_WORK,
                        (struct cost){min_u64(state->last_work_ns, held_up_ns), .count = 1}));
        state->has_barrier = false;
        state->last_stream = stream->serial;
        state->last_work_ns = now->work_ns;
        state->last_until_ns = max_u64(state->last_until_ns, now->event->end_ns) + now->work_ns;
    }
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "times", text);
    buffer_printf(
        text,
        ", work on the legacy default stream kept other streams from overlapping, for %s each.",
        mean_cost(evidence).text);
}

const struct rule legacy_stream_rule = {
    "legacy_stream",
    "The legacy default stream serialises other streams",
    .remedies = {"Give this work a stream of its own, create the others with "
                 "cudaStreamNonBlocking, or compile with --default-stream per-thread.",
                 [FRAMEWORK_CUPY] = "Give this work a stream of its own, or create the others with "
                                    "cupy.cuda.Stream(non_blocking=True)."},
    WORK_EFFECTS | WAIT_EFFECTS,
    watch,
    explain,
    .device_state_size = sizeof(struct state),
    .least_count = 10,
    .least_share = USUAL_SHARE,
};
