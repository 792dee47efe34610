// Such a copy is slow, and holds its thread. So it costs its own time, and the idle time after it.
#include "analysis/rules/rule.h"

struct state {
    struct suspect copy;
    bool was_last;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    const struct happening *call = scene->now;
    if (state->was_last)
        blame(suspects, state->copy,
              (struct blame){.cost_ns =
                                 scene->gap.ns[CAUSE_BLOCKING] + scene->gap.ns[CAUSE_LAUNCHING]});
    state->was_last = is_pageable_transfer(scene) && (call->flags & IS_ASYNCHRONOUS);
    if (!state->was_last)
        return;
    state->copy = suspect_in(scene);
    blame_if_repeated(suspects, call->shape, state->copy,
                      (struct blame){scene->work_ns, 1, call->bytes});
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "asynchronous copies", text);
    buffer_printf(
        text, " of %s each used memory that is not pinned. Each took %s, and held the host up.",
        format_bytes(verdict->total.bytes / verdict->total.count).text, mean_cost(verdict).text);
}

const struct rule pageable_copy_rule = {
    "pageable_copy",
    "Copies use pageable memory",
    "Allocate the host's side with cudaMallocHost. In PyTorch, give the DataLoader "
    "pin_memory=True, and copy with non_blocking=True.",
    "all",
    WORK_ROLES,
    sizeof(struct state),
    watch,
    .explain = explain,
    .least_count = 5,
    .least_share = USUAL_SHARE,
};
