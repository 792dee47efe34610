// The device waits, again and again at one place, for a host that is busy with something else.
#include "analysis/rules/rule.h"

static void watch(void *unused, const struct scene *scene, struct suspects *suspects)
{
    (void)unused;
    uint64_t pause_ns = scene->gap.ns[CAUSE_ELSEWHERE];
    if (pause_ns >= LONG_PAUSE_NS && !is_upload(scene))
        blame_if_repeated(suspects, scene->now->shape, suspect_in(scene),
                          (struct blame){pause_ns, .count = 1});
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "times", text);
    buffer_printf(text, ", the GPU sat idle for %s while the host made no CUDA call.",
                  mean_cost(verdict).text);
}

const struct rule host_pause_rule = {
    "host_pause",
    "The GPU waits for other work on the host",
    "The time goes just before this line. Profile the host there, or queue the GPU's work first so "
    "that the two overlap.",
    "all",
    WORK_ROLES,
    .watch = watch,
    .explain = explain,
    .least_count = 5,
    .least_share = USUAL_SHARE,
    .needs_every_call = true,
};
