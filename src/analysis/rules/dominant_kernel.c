// One kernel takes most of the time. That is no news of a library's tuned matrix product, or of a
// device that runs no other kernel.
#include "analysis/findings/rule.h"

// A device that is kept busy by shorter ones is held back by their launches.
#define LEAST_KERNEL_NS UINT64_C(20000)

struct state {
    const char *last_name;
    bool runs_several;
};

static void watch(struct watch *watch)
{
    struct state *state = watch->of_device;
    const struct activity *launch = watch->now;
    state->runs_several |= state->last_name && state->last_name != launch->name;
    state->last_name = launch->name;
    if (launch->work_ns >= LEAST_KERNEL_NS * cost_of_work(launch).count &&
        !(launch->flags & IS_COLLECTIVE) && state->runs_several &&
        launch->matrix_kernel != MATRIX_TUNED)
        blame(watch, claim(watch, culprit_of(launch), ITS_WORK, cost_of_work(launch)));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "launches", text);
    buffer_printf(text, " took %s each, of %.100s%s", mean_cost(evidence).text, evidence->subject,
                  strlen(evidence->subject) > 100 ? "..." : ".");
}

const struct rule dominant_kernel_rule = {
    "dominant_kernel",
    "One kernel takes most of the time",
    .remedies =
        {"Nothing else will gain as much as a quicker form of this kernel. Nsight Compute shows "
         "what limits it.",
         [FRAMEWORK_TORCH] =
             "Look for another way to write this line. The backward pass of x[index], for one, is "
             "slow when indices repeat, where F.embedding and index_select are not."},
    EFFECT_BIT(ENQUEUES_KERNEL) | WATCHES_NODES,
    watch,
    explain,
    .device_state_size = sizeof(struct state),
    .least_count = 5,
    .least_share = 0.5,
    .is_of_one_subject = true,
};
