// In a long run of launches with no wait among them, the device keeps finishing before the next.
#include "analysis/rules/rule.h"

enum {
    LEAST_IN_A_ROW = 20
};

struct state {
    uint64_t in_a_row;
    struct blame held;
    uint64_t work_ns, launches;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    if (!role_is_among(scene->now->role, ROLE_BIT(KERNEL) | ROLE_BIT(FILL))) {
        state->in_a_row = 0;
        state->held = (struct blame){0};
        return;
    }
    uint64_t idle_ns = scene->gap.ns[CAUSE_LAUNCHING];
    state->held.cost_ns += idle_ns;
    state->held.count += idle_ns > 0;
    state->launches += idle_ns > 0;
    state->work_ns += idle_ns ? scene->work_ns : 0;
    if (++state->in_a_row >= LEAST_IN_A_ROW && state->held.count) {
        blame(suspects, suspect_in(scene), state->held);
        state->held = (struct blame){0};
    }
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    const struct state *state = verdict->state;
    explain_count(verdict, "launches", text);
    buffer_printf(text, " each found the GPU idle for %s, and then kept it busy for %s.",
                  mean_cost(verdict).text, format_duration(state->work_ns / state->launches).text);
}

const struct rule launch_bound_rule = {
    "launch_bound",
    "Launches cannot keep up with the GPU",
    "Capture the stretch in a CUDA graph, fuse its kernels, or give each more work. In PyTorch, "
    "try torch.compile(mode=\"reduce-overhead\").",
    "launch",
    WORK_ROLES | SYNC_ROLES,
    sizeof(struct state),
    watch,
    .explain = explain,
    .least_count = 200,
    .least_share = 0.05,
};
