// A long kernel has too few blocks for the device. The cost is the share that it leaves unused.
#include "analysis/rules/rule.h"

// A shorter one would gain little from being spread out.
#define LEAST_KERNEL_NS UINT64_C(50000)

struct state {
    uint64_t last_stream;
    unsigned multiprocessors;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    const struct happening *launch = scene->now;
    // Kernels on several streams may fill the device together, and NCCL's are small on purpose.
    bool is_alone = launch->stream == state->last_stream && !(launch->flags & IS_COLLECTIVE);
    state->last_stream = launch->stream;
    if (!is_alone || scene->work_ns < LEAST_KERNEL_NS || !launch->blocks ||
        launch->blocks > scene->multiprocessors / 2)
        return;
    state->multiprocessors = scene->multiprocessors;
    uint64_t used_ns = scene->work_ns / scene->multiprocessors * launch->blocks;
    blame(suspects, suspect_in(scene), (struct blame){scene->work_ns - used_ns, 1, launch->blocks});
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "long launches", text);
    buffer_printf(text, " had %s blocks on average, for %u multiprocessors.",
                  format_count(verdict->total.bytes / verdict->total.count).text,
                  ((const struct state *)verdict->state)->multiprocessors);
}

const struct rule small_grid_rule = {
    "small_grid",
    "Grids are too small for the device",
    "Split the work into more blocks, batch several problems into one launch, or run them on "
    "several streams.",
    "launch",
    ROLE_BIT(KERNEL),
    sizeof(struct state),
    watch,
    .explain = explain,
    .least_count = 5,
    .least_share = 0.05,
};
