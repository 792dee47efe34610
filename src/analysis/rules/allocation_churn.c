// Memory is freed and then allocated again. The free is to blame for both, and for the queue that
// it drained.
#include "analysis/rules/rule.h"

struct state {
    struct suspect free;
    uint64_t frees; // Since the last work.
    bool has_freed;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    if (scene->now->role == ROLE_FREE) {
        // Of several in a row, often only the first is slow enough to have a stack.
        if (!state->frees++ || !state->free.stack)
            state->free = suspect_in(scene);
        state->has_freed = true;
    } else if (state->has_freed && (state->frees || scene->gap.ns[CAUSE_ALLOCATION])) {
        blame_if_repeated(suspects, scene->now->shape, state->free,
                          (struct blame){scene->gap.ns[CAUSE_ALLOCATION], .count = state->frees});
        state->frees = 0;
    }
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "frees", text);
    buffer_printf(
        text, ", mostly by %.60s, and the allocations after them left the GPU idle for %s each.",
        verdict->subject, mean_cost(verdict).text);
}

const struct rule allocation_churn_rule = {
    "allocation_churn",
    "Memory is freed and allocated again and again",
    "Reuse the buffers, or use cudaMallocAsync. In PyTorch, do not call torch.cuda.empty_cache() "
    "in the loop.",
    "all",
    WORK_ROLES | ROLE_BIT(FREE),
    sizeof(struct state),
    watch,
    .explain = explain,
    .least_count = 10,
    .least_share = USUAL_SHARE,
};
