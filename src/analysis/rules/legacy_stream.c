// Work on the legacy stream waits for every blocking stream, and they for it. The cost is the
// overlap that the work on either side of it could have had.
#include "analysis/rules/rule.h"

#include "reader/items.h"

enum {
    MAX_STREAMS = 1 << 16
};

struct state {
    struct map blocking_streams;
    uint64_t last_stream, last_until_ns, last_work_ns; // Of work on a blocking stream.
    struct suspect barrier;
    uint64_t barrier_ns;
    bool has_barrier;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    const struct happening *call = scene->now;
    if (call->role == ROLE_NEW_STREAM) {
        map_remove(&state->blocking_streams, call->stream);
        if (!(call->flags & IS_NON_BLOCKING) && state->blocking_streams.count < MAX_STREAMS)
            must_put(&state->blocking_streams, call->stream, 1);
    } else if (role_is_among(call->role, SYNC_ROLES)) {
        state->last_until_ns = state->has_barrier = 0;
    } else if (call->stream == STREAM_KEY_LEGACY && call->time_ns < state->last_until_ns) {
        state->barrier_ns = (state->has_barrier ? state->barrier_ns : 0) + scene->work_ns;
        state->barrier = suspect_in(scene);
        state->has_barrier = true;
    } else if (stream_key_is_per_thread(call->stream) ||
               map_get(&state->blocking_streams, call->stream)) {
        uint64_t held_up_ns =
            state->barrier_ns + (call->stream != state->last_stream ? scene->work_ns : 0);
        if (state->has_barrier)
            blame(suspects, state->barrier,
                  (struct blame){min_u64(state->last_work_ns, held_up_ns), .count = 1});
        state->has_barrier = false;
        state->last_stream = call->stream;
        state->last_work_ns = scene->work_ns;
        state->last_until_ns = max_u64(state->last_until_ns, call->end_ns) + scene->work_ns;
    }
}

static void free_state(void *state)
{
    map_free(&((struct state *)state)->blocking_streams);
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "times", text);
    buffer_printf(
        text,
        ", work on the legacy default stream kept other streams from overlapping, for %s each.",
        mean_cost(verdict).text);
}

const struct rule legacy_stream_rule = {
    "legacy_stream",
    "The legacy default stream serialises other streams",
    "Give this work a stream of its own, create the others with cudaStreamNonBlocking, or compile "
    "with --default-stream per-thread.",
    "all",
    WORK_ROLES | SYNC_ROLES | ROLE_BIT(NEW_STREAM),
    sizeof(struct state),
    watch,
    free_state,
    explain,
    .least_count = 10,
    .least_share = USUAL_SHARE,
};
