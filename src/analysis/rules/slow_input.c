// The device waits for the host, and what the host then brings is data.
#include "analysis/rules/rule.h"

static void watch(void *unused, const struct scene *scene, struct suspects *suspects)
{
    (void)unused;
    uint64_t pause_ns = scene->gap.ns[CAUSE_ELSEWHERE];
    if (is_upload(scene) && pause_ns >= LONG_PAUSE_NS)
        blame_if_repeated(suspects, scene->now->shape, suspect_in(scene),
                          (struct blame){pause_ns, 1, scene->now->bytes});
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "times", text);
    buffer_printf(text, ", the GPU sat idle for %s while the host prepared a copy of %s to it.",
                  mean_cost(verdict).text,
                  format_bytes(verdict->total.bytes / verdict->total.count).text);
}

const struct rule slow_input_rule = {
    "slow_input",
    "The GPU waits for a slow data loader",
    "The time goes into making the data that this line copies. Prepare it ahead, in other threads "
    "or processes. In PyTorch, give the DataLoader more num_workers.",
    "all",
    ROLE_BIT(COPY),
    .watch = watch,
    .explain = explain,
    .least_count = 5,
    .least_share = USUAL_SHARE,
    .needs_every_call = true,
};
