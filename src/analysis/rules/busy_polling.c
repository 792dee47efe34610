// The cost is a processor's time, and not the device's.
#include "analysis/findings/rule.h"

// Any sleep takes longer.
#define SPINNING_NS UINT64_C(40000)

struct state {
    bool was_not_ready;
};

static void watch(struct watch *watch)
{
    struct state *state = watch->of_thread;
    const struct activity *query = watch->now;
    if (state->was_not_ready && query->pause_ns < SPINNING_NS)
        blame(watch, claim(watch, culprit_of(query), 0,
                           (struct cost){query->pause_ns + event_ns(query->event), .count = 1}));
    state->was_not_ready = query->flags & WAS_NOT_READY;
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "calls", text);
    buffer_printf(text,
                  " of %.60s came %s apart while work was unfinished, and kept a processor busy.",
                  evidence->subject, mean_cost(evidence).text);
}

const struct rule busy_polling_rule = {
    "busy_polling",
    "A thread polls without a pause",
    .remedies =
        {"Wait on an event that was made with cudaEventBlockingSync, or sleep between the queries.",
         [FRAMEWORK_TORCH] =
             "Wait on a torch.cuda.Event(blocking=True), or sleep between the queries."},
    QUERY_EFFECTS,
    watch,
    explain,
    sizeof(struct state),
    .least_count = 1000,
    .least_share = USUAL_SHARE,
};
