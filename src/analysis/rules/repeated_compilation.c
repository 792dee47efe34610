// A kernel's name is looked up in a newly loaded module, and not for the first time. The compiler
// runs outside the driver, so the pause before the load counts too.
#include "analysis/rules/rule.h"

enum {
    MAX_NAMES = 1 << 18
};

struct state {
    struct map names;
    struct suspect load;
    uint64_t loading_ns;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    const struct happening *call = scene->now;
    if (call->role == ROLE_LOAD && !strstr(scene->name, "Unload") && !strstr(scene->name, "Get")) {
        state->loading_ns += scene->pause_ns + happening_ns(call);
        state->load = suspect_in(scene);
    } else if (call->role != ROLE_LOAD) {
        bool is_lookup = call->role == ROLE_FIND_FUNCTION;
        if (is_lookup && state->loading_ns && map_get(&state->names, call->function_hash))
            blame(suspects, state->load, (struct blame){state->loading_ns, .count = 1});
        if (is_lookup && state->names.count < MAX_NAMES)
            must_put(&state->names, call->function_hash, 1);
        state->loading_ns = 0;
    }
}

static void free_state(void *state)
{
    map_free(&((struct state *)state)->names);
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    explain_count(verdict, "modules", text);
    buffer_printf(text,
                  " brought a kernel whose name was loaded before. Each took %s, with the host's "
                  "time before it.",
                  mean_cost(verdict).text);
}

const struct rule repeated_compilation_rule = {
    "repeated_compilation",
    "The same kernel is compiled or loaded repeatedly",
    "Keep the module, and pass what varies as an argument. With Triton, torch.compile or JAX, look "
    "for shapes or constants that change, and cache autotuning.",
    NULL,
    WORK_ROLES | ROLE_BIT(LOAD) | ROLE_BIT(FIND_FUNCTION),
    sizeof(struct state),
    watch,
    free_state,
    explain,
    .least_count = 10,
    .least_share = USUAL_SHARE,
};
