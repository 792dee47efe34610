// The device waits, again and again at one place, for a host that is busy with something else.
#include "analysis/findings/rule.h"

static bool is_other_work(const struct watch *watch, const struct verdict *verdict)
{
    return verdict->doing <= DOING_DATA && !is_wait_for_data(watch, verdict);
}

static void watch(struct watch *watch)
{
    if (follows_long_pause(watch))
        blame_verdicts(watch, is_other_work, blame_if_repeated);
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
    .remedies = {"Make this work cheaper or rarer, move it to another thread, or queue the GPU's "
                 "work first so that the two overlap."},
    WORK_EFFECTS,
    watch,
    explain,
    .least_count = 5,
    .least_share = USUAL_SHARE,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};
