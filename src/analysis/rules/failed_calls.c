#include "analysis/findings/rule.h"

static void watch(struct watch *watch)
{
    const struct activity *call = watch->now;
    if (!(call->flags & IS_TOLERATED))
        blame(watch,
              claim(watch, culprit_of(call), 0, (struct cost){event_ns(call->event), .count = 1}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, evidence->total.count == 1 ? "call" : "calls", text);
    buffer_printf(text, " failed. The costliest is %.60s, with %.80s.", evidence->subject,
                  evidence->detail);
}

const struct rule failed_calls_rule = {
    "failed_calls",
    "Calls fail",
    .remedies = {"Check that the program handles the error. `cutrace dump --failed --stacks` shows "
                 "each one."},
    .watches = WATCHES_FAILURES,
    watch,
    explain,
    .phases = COUNTS_ALWAYS,
};
