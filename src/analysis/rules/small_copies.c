// Small copies in a row could have been one. Each further one costs its work and the gap before.
#include "analysis/findings/rule.h"

#define AROUND_IT (GAP(BLOCKING) | GAP(LAUNCHING))

enum {
    LEAST_IN_A_ROW = 8
};

// Apart, since a wait may have claimed the gaps and not the work.
struct state {
    struct streak works, gaps;
};

static void watch(struct watch *watch)
{
    struct state *state = watch->of_thread;
    const struct activity *now = watch->now;
    if (now->event->effect != API_ENQUEUES_COPY || now->event->bytes >= SMALL_COPY_BYTES) {
        state->works.length = state->gaps.length = 0;
        return;
    }
    // One copy would be needed anyway.
    bool is_extra = state->works.length > 0;
    uint64_t work_ns = now->work_ns ?: event_ns(now->event);
    blame_in_streak(watch, &state->works, LEAST_IN_A_ROW,
                    claim(watch, culprit_of(now), ITS_WORK,
                          (struct cost){is_extra * work_ns, 1, now->event->bytes}));
    blame_in_streak(watch, &state->gaps, LEAST_IN_A_ROW,
                    claim(watch, culprit_of(now), AROUND_IT,
                          (struct cost){.ns = is_extra * parts_ns(watch, AROUND_IT)}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "copies", text);
    buffer_printf(text, " of about %s came in runs with no kernel between them, at %s each.",
                  format_bytes(mean_extra(evidence)).text, mean_cost(evidence).text);
}

const struct rule small_copies_rule = {
    "small_copies",
    "Many small copies",
    .remedies = {"Pack them into one buffer and copy that, or use cudaMemcpyBatchAsync.",
                 [FRAMEWORK_TORCH] = "Stack the tensors, and copy them once.",
                 [FRAMEWORK_JAX] = "Stack the arrays, and move them once.",
                 [FRAMEWORK_CUPY] = "Stack the arrays, and copy them once."},
    WORK_EFFECTS,
    watch,
    explain,
    sizeof(struct state),
    .least_count = 200,
    .least_share = USUAL_SHARE,
};
