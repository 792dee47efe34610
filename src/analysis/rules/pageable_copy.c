// Such a copy is slow, and holds its thread. So it costs its own time, and the idle time after it.
#include "analysis/findings/rule.h"

#define AFTERMATH (GAP(BLOCKING) | GAP(LAUNCHING))

struct state {
    struct culprit copy;
    bool was_last;
};

static void watch(struct watch *watch)
{
    struct state *state = watch->of_thread;
    const struct activity *now = watch->now;
    if (state->was_last)
        blame(watch, claim(watch, state->copy, AFTERMATH,
                           (struct cost){.ns = parts_ns(watch, AFTERMATH)}));
    state->was_last = is_pageable_transfer(now) && !(now->flags & BLOCKS);
    if (!state->was_last)
        return;
    state->copy = culprit_of(now);
    blame_if_repeated(watch, claim(watch, state->copy, ITS_WORK,
                                   (struct cost){now->work_ns, 1, now->event->bytes}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "asynchronous copies", text);
    buffer_printf(text,
                  " of %s each used memory that is not pinned. Each took %s, and held the host up.",
                  format_bytes(mean_extra(evidence)).text, mean_cost(evidence).text);
}

const struct rule pageable_copy_rule = {
    "pageable_copy",
    "Copies use pageable memory",
    .remedies = {"Allocate the host's side with cudaMallocHost.",
                 [FRAMEWORK_TORCH] =
                     "Give the DataLoader pin_memory=True, and copy with non_blocking=True.",
                 [FRAMEWORK_JAX] = "Call jax.device_put for the next batch while this one runs.",
                 [FRAMEWORK_CUPY] = "Allocate the host's side with cupyx.empty_pinned."},
    WORK_EFFECTS,
    watch,
    explain,
    sizeof(struct state),
    .least_count = 5,
    .least_share = USUAL_SHARE,
};
