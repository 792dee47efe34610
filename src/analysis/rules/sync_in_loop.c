// A wait empties the device's queue. Its cost is the idle time until the host has refilled that.
#include "analysis/findings/rule.h"

#define REFILLING (GAP(BLOCKING) | GAP(LAUNCHING))

enum {
    LAUNCHES_TO_REFILL = 4
};

struct state {
    struct culprit wait;
    unsigned launches_left;
    bool follows_read_back, follows_pageable, is_for_read_back;
};

// JAX reads a value back on other threads, and waits for it outside the driver.
static bool blame_sampled_read_back(struct watch *watch)
{
    const struct verdicts *verdicts = watch->now->verdicts;
    if (LIKELY(!verdicts || verdicts->each->verdict.doing != DOING_READ_BACK))
        return false;
    unsigned parts = REFILLING | GAP(ELSEWHERE);
    bool is_read_back = watch->now->flags & GOES_TO_HOST;
    blame(watch, claim(watch, culprit_of_gap(watch->model, watch->now, &verdicts->each->verdict),
                       parts, (struct cost){parts_ns(watch, parts), is_read_back, is_read_back}));
    return true;
}

static void watch(struct watch *watch)
{
    if (blame_sampled_read_back(watch))
        return;
    struct state *state = watch->of_thread;
    const struct activity *now = watch->now;
    if (is_work(now) && state->launches_left) {
        bool is_first = state->launches_left-- == LAUNCHES_TO_REFILL;
        blame(watch, claim(watch, state->wait, REFILLING,
                           (struct cost){parts_ns(watch, REFILLING), is_first,
                                         is_first && state->is_for_read_back}));
    }
    if (is_work(now)) {
        state->follows_read_back =
            (now->flags & GOES_TO_HOST) && now->event->bytes < SMALL_COPY_BYTES;
        state->follows_pageable = is_pageable_transfer(now);
    }
    if (state->follows_pageable) {
        state->launches_left = 0;
    } else if (!is_work(now) || ((now->flags & GOES_TO_HOST) && (now->flags & BLOCKS))) {
        state->wait = culprit_of(now);
        state->launches_left = LAUNCHES_TO_REFILL;
        state->is_for_read_back = state->follows_read_back;
    }
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "waits", text);
    buffer_printf(text, ", mostly in %.60s, each left the GPU idle for %s.", evidence->subject,
                  mean_cost(evidence).text);
    if (evidence->total.extra)
        buffer_printf(text, " %s of them read a small value back, as .item() does.",
                      format_count(evidence->total.extra).text);
}

const struct rule sync_in_loop_rule = {
    "sync_in_loop",
    "A loop keeps waiting for the GPU",
    .remedies = {"Keep the values on the device, and read them back once, after the loop.",
                 [FRAMEWORK_TORCH] =
                     "Keep the values on the device, and read them back once, after the "
                     "loop. Look for .item(), .cpu(), print, and `if` on a tensor.",
                 [FRAMEWORK_JAX] =
                     "Keep the values on the device, and fetch them with one jax.device_get "
                     "every so many steps. Look for float(), .item(), np.asarray and print.",
                 [FRAMEWORK_CUPY] =
                     "Keep the values on the device, and read them back once, after the "
                     "loop. Look for .get(), float(), print, and `if` on an array."},
    WORK_EFFECTS | WAIT_EFFECTS,
    watch,
    explain,
    sizeof(struct state),
    .least_count = 20,
    .least_share = USUAL_SHARE,
};
