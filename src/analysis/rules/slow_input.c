// The device waits for data: the host was seen in a loader, or it was not seen, and then brings
// data.
#include "analysis/findings/rule.h"

static void watch(struct watch *watch)
{
    if (follows_long_pause(watch))
        blame_verdicts(watch, is_wait_for_data, blame_if_repeated);
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "times", text);
    buffer_printf(text, ", the GPU sat idle for %s while the host prepared ",
                  mean_cost(evidence).text);
    if (evidence->total.extra)
        buffer_printf(text, "a copy of %s to it.", format_bytes(mean_extra(evidence)).text);
    else
        buffer_printf(text, "its data.");
}

const struct rule slow_input_rule = {
    "slow_input",
    "The GPU waits for a slow data loader",
    .remedies =
        {"Prepare the data ahead, in other threads, while the GPU works on the last batch.",
         [FRAMEWORK_TORCH] =
             "Give the DataLoader more num_workers, or make this step of it cheaper.",
         [FRAMEWORK_JAX] =
             "Prepare batches ahead in other threads or processes, and jax.device_put them early."},
    WORK_EFFECTS,
    watch,
    explain,
    .least_count = 5,
    .least_share = USUAL_SHARE,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};
