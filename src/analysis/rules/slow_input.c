// The device waits for the host, and what the host then brings is data.
#include "analysis/findings/rule.h"

static void watch(struct watch *watch)
{
    const struct activity *copy = watch->now;
    uint64_t pause_ns = parts_ns(watch, GAP(ELSEWHERE));
    if (is_upload(copy) && pause_ns >= LONG_PAUSE_NS)
        blame_if_repeated(watch, claim(watch, culprit_of(copy), GAP(ELSEWHERE),
                                       (struct cost){pause_ns, 1, copy->event->bytes}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "times", text);
    buffer_printf(text, ", the GPU sat idle for %s while the host prepared a copy of %s to it.",
                  mean_cost(evidence).text, format_bytes(mean_extra(evidence)).text);
}

const struct rule slow_input_rule = {
    "slow_input",
    "The GPU waits for a slow data loader",
    "The time goes into making the data that this line copies. Prepare it ahead, in other threads "
    "or processes. In PyTorch, give the DataLoader more num_workers.",
    "all",
    EFFECT_BIT(ENQUEUES_COPY),
    watch,
    explain,
    .least_count = 5,
    .least_share = USUAL_SHARE,
    .needs_every_call = true,
};
