// The cost is a processor's time, and not the device's.
#include "analysis/rules/rule.h"

// Any sleep takes longer.
#define SPINNING_NS UINT64_C(40000)

struct state {
    bool was_not_ready;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    if (state->was_not_ready && scene->pause_ns < SPINNING_NS)
        blame(suspects, suspect_in(scene),
              (struct blame){scene->pause_ns + happening_ns(scene->now), .count = 1});
    state->was_not_ready = scene->now->flags & WAS_NOT_READY;
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "calls", text);
    buffer_printf(text,
                  " of %.60s came %s apart while work was unfinished, and kept a processor busy.",
                  verdict->subject, mean_cost(verdict).text);
}

const struct rule busy_polling_rule = {
    "busy_polling",
    "A thread polls without a pause",
    "Wait on an event that was made with cudaEventBlockingSync, or sleep between the queries.",
    "all",
    ROLE_BIT(POLL),
    sizeof(struct state),
    watch,
    .explain = explain,
    .least_count = 1000,
    .least_share = USUAL_SHARE,
};
