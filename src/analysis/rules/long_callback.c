#include "analysis/rules/rule.h"

static void watch(void *unused, const struct scene *scene, struct suspects *suspects)
{
    (void)unused;
    if (happening_ns(scene->now) >= NS_PER_MS)
        blame(suspects, suspect_in(scene), (struct blame){happening_ns(scene->now), .count = 1});
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, verdict->total.count == 1 ? "callback" : "callbacks", text);
    buffer_printf(text, " held a stream for %s each.", mean_cost(verdict).text);
}

const struct rule long_callback_rule = {
    "long_callback",
    "A stream callback runs for long",
    "Let the callback only wake another thread, and do the work there.",
    .watches = WATCHES_CALLBACKS,
    .watch = watch,
    .explain = explain,
    .least_share = USUAL_SHARE,
};
