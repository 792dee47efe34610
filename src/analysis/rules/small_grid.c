// A long kernel has too few blocks for the device. The cost is the share that it leaves unused.
#include "analysis/findings/rule.h"

// A shorter one would gain little from being spread out.
#define LEAST_KERNEL_NS UINT64_C(50000)

static void watch(struct watch *watch)
{
    const struct activity *launch = watch->now;
    // Kernels on several streams may fill the device together, and NCCL's are small on purpose.
    if (launch->work_ns < LEAST_KERNEL_NS || !launch->is_alone || (launch->flags & IS_COLLECTIVE))
        return;
    uint64_t blocks = launch->event->blocks,
             multiprocessors = process_multiprocessors(watch->model->process, launch->device);
    if (blocks && blocks <= multiprocessors / 2)
        blame(watch,
              claim(watch, culprit_of(launch), ITS_WORK,
                    (struct cost){launch->work_ns - launch->work_ns / multiprocessors * blocks, 1,
                                  blocks}));
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "long launches", text);
    buffer_printf(text, " had %s blocks on average, for %u multiprocessors.",
                  format_count(mean_extra(evidence)).text, evidence->multiprocessors);
}

const struct rule small_grid_rule = {
    "small_grid",
    "Grids are too small for the device",
    .remedies = {"Split the work into more blocks, batch several problems into one launch, or run "
                 "them on several streams.",
                 [FRAMEWORK_TORCH] = "Use larger batches, or join small problems into one batched "
                                     "operator such as torch.bmm.",
                 [FRAMEWORK_JAX] = "Use larger batches, or join small problems with jax.vmap."},
    EFFECT_BIT(ENQUEUES_KERNEL),
    watch,
    explain,
    .least_count = 5,
    .least_share = 0.05,
};
