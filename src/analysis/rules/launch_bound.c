// In a long run of launches with no wait among them, the device keeps finishing before the next.
#include "analysis/findings/rule.h"

enum {
    LEAST_IN_A_ROW = 20
};

static void watch(struct watch *watch)
{
    struct streak *launches = watch->of_thread;
    const struct activity *now = watch->now;
    if (!effect_is_among(now->event->effect,
                         EFFECT_BIT(ENQUEUES_KERNEL) | EFFECT_BIT(ENQUEUES_FILL))) {
        launches->length = 0;
        return;
    }
    uint64_t idle_ns = parts_ns(watch, GAP(LAUNCHING));
    if (!idle_ns && launches->length >= LEAST_IN_A_ROW)
        return;
    blame_in_streak(watch, launches, LEAST_IN_A_ROW,
                    claim(watch, culprit_of(now), GAP(LAUNCHING),
                          (struct cost){idle_ns, idle_ns > 0, idle_ns ? now->work_ns : 0}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "launches", text);
    buffer_printf(text, " each found the GPU idle for %s, and then kept it busy for %s.",
                  mean_cost(evidence).text, format_duration(mean_extra(evidence)).text);
}

const struct rule launch_bound_rule = {
    "launch_bound",
    "Launches cannot keep up with the GPU",
    .remedies =
        {"Capture the stretch in a CUDA graph, fuse its kernels, or give each more work.",
         [FRAMEWORK_TORCH] = "Use larger batches, or try torch.compile(mode=\"reduce-overhead\").",
         [FRAMEWORK_JAX] = "Put the whole step under one jax.jit, and loops under jax.lax.scan.",
         [FRAMEWORK_CUPY] = "Fuse the operations with cupy.fuse, or work on larger arrays."},
    WORK_EFFECTS | WAIT_EFFECTS,
    watch,
    explain,
    sizeof(struct streak),
    .least_count = 200,
    .least_share = 0.05,
};
