// The device waits, again and again at one place, for a host that is busy with something else.
#include "analysis/findings/rule.h"

static void watch(struct watch *watch)
{
    uint64_t pause_ns = parts_ns(watch, GAP(ELSEWHERE));
    if (pause_ns >= LONG_PAUSE_NS && !is_upload(watch->now))
        blame_if_repeated(watch, claim(watch, culprit_of(watch->now), GAP(ELSEWHERE),
                                       (struct cost){pause_ns, .count = 1}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "times", text);
    buffer_printf(text, ", the GPU sat idle for %s while the host made no CUDA call.",
                  mean_cost(evidence).text);
}

const struct rule host_pause_rule = {
    "host_pause",
    "The GPU waits for other work on the host",
    "The time goes just before this line. Profile the host there, or queue the GPU's work first so "
    "that the two overlap.",
    "all",
    WORK_EFFECTS,
    watch,
    explain,
    .least_count = 5,
    .least_share = USUAL_SHARE,
    .needs_every_call = true,
};
