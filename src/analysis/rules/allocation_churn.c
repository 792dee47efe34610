// Memory is freed and then allocated again. The free is to blame for both, and for the queue that
// it drained.
#include "analysis/findings/rule.h"

struct state {
    struct culprit free;
    uint64_t frees; // Since the last work.
    bool has_freed;
};

static void watch(struct watch *watch)
{
    struct state *state = watch->of_thread;
    uint64_t idle_ns = parts_ns(watch, GAP(ALLOCATION));
    if (watch->now->event->effect == API_FREES) {
        // Of several in a row, often only the first is slow enough to have a stack.
        if (!state->frees++ || !state->free.stack)
            state->free = culprit_of(watch->now);
        state->has_freed = true;
    } else if (state->has_freed && (state->frees || idle_ns)) {
        blame_if_repeated(watch, claim(watch, state->free, GAP(ALLOCATION),
                                       (struct cost){idle_ns, .count = state->frees}));
        state->frees = 0;
    }
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "frees", text);
    buffer_printf(
        text, ", mostly by %.60s, and the allocations after them left the GPU idle for %s each.",
        evidence->subject, mean_cost(evidence).text);
}

const struct rule allocation_churn_rule = {
    "allocation_churn",
    "Memory is freed and allocated again and again",
    .remedies =
        {"Reuse the buffers, or use cudaMallocAsync.",
         [FRAMEWORK_TORCH] = "Do not call torch.cuda.empty_cache() in the loop. If the cache is "
                             "what runs out, try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
         [FRAMEWORK_JAX] =
             "Do not set XLA_PYTHON_CLIENT_ALLOCATOR=platform, which frees each buffer at once.",
         [FRAMEWORK_CUPY] =
             "Keep the memory pool on, and do not call free_all_blocks() in the loop."},
    WORK_EFFECTS | EFFECT_BIT(FREES),
    watch,
    explain,
    sizeof(struct state),
    .least_count = 10,
    .least_share = USUAL_SHARE,
};
