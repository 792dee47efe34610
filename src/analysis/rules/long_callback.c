#include "analysis/findings/rule.h"

static void watch(struct watch *watch)
{
    uint64_t ns = event_ns(watch->now->event);
    if (ns >= NS_PER_MS)
        blame(watch, claim(watch, culprit_of(watch->now), 0, (struct cost){ns, .count = 1}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, evidence->total.count == 1 ? "callback" : "callbacks", text);
    buffer_printf(text, " held a stream for %s each.", mean_cost(evidence).text);
}

const struct rule long_callback_rule = {
    "long_callback",
    "A stream callback runs for long",
    .remedies = {"Let the callback only wake another thread, and do the work there."},
    .watches = WATCHES_CALLBACKS,
    watch,
    explain,
    .least_share = USUAL_SHARE,
};
