// Small copies in a row could have been one. Each further one costs its call, or its work if
// longer.
#include "analysis/rules/rule.h"

enum {
    LEAST_IN_A_ROW = 8
};

struct state {
    uint64_t in_a_row;
    struct blame held;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    const struct happening *call = scene->now;
    if (call->role != ROLE_COPY || call->bytes >= SMALL_COPY_BYTES) {
        *state = (struct state){0};
        return;
    }
    // The first may have waited for earlier work.
    if (state->in_a_row++)
        state->held.cost_ns += max_u64(happening_ns(call), scene->work_ns);
    state->held.count++;
    state->held.bytes += call->bytes;
    if (state->in_a_row >= LEAST_IN_A_ROW) {
        blame(suspects, suspect_in(scene), state->held);
        state->held = (struct blame){0};
    }
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "copies", text);
    buffer_printf(text, " of about %s came in runs with no kernel between them, at %s each.",
                  format_bytes(verdict->total.bytes / verdict->total.count).text,
                  mean_cost(verdict).text);
}

const struct rule small_copies_rule = {
    "small_copies",
    "Many small copies",
    "Pack them into one buffer and copy that, or use cudaMemcpyBatchAsync.",
    "all",
    WORK_ROLES,
    sizeof(struct state),
    watch,
    .explain = explain,
    .least_count = 200,
    .least_share = USUAL_SHARE,
};
