#include "analysis/rules/rule.h"

// The runtime makes calls before the driver has started, and after it has stopped, on purpose.
static void watch(void *unused, const struct scene *scene, struct suspects *suspects)
{
    (void)unused;
    if (!role_is_among(scene->now->role, ROLE_BIT(PROBE) | ROLE_BIT(FIND_FUNCTION)) &&
        !strstr(scene->detail, "INITIALIZED"))
        blame(suspects, suspect_in(scene), (struct blame){happening_ns(scene->now), .count = 1});
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, verdict->total.count == 1 ? "call" : "calls", text);
    buffer_printf(text, " failed. The costliest is %.60s, with %.80s.", verdict->subject,
                  verdict->detail);
}

const struct rule failed_calls_rule = {
    "failed_calls",
    "Calls fail",
    "Check that the program handles the error. `cutrace dump --failed --stacks` shows each one.",
    .watches = WATCHES_FAILURES,
    .watch = watch,
    .explain = explain,
};
