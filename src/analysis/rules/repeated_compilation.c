// A kernel's name is looked up in a newly loaded module, and not for the first time. The compiler
// runs outside the driver, so the pause before the load counts too.
#include "analysis/findings/rule.h"

#define COMPILING (GAP(ELSEWHERE) | GAP(LOADING))

enum {
    MAX_NAMES = 1 << 18
};

struct state {
    struct culprit load, repeat;
    uint64_t loading_ns;
    struct cost repeats; // Since the last work.
};

// Each device needs its own copy of a module, so names repeat only on one.
static void take_lookup(struct state *state, struct map *names, uint64_t name)
{
    if (state->loading_ns && map_get(names, name)) {
        cost_add(&state->repeats, (struct cost){state->loading_ns, .count = 1});
        state->repeat = state->load;
    }
    if (names->count < MAX_NAMES)
        must_put(names, name, 1);
}

static void watch(struct watch *watch)
{
    struct state *state = watch->of_thread;
    const struct activity *now = watch->now;
    if (now->event->effect == API_LOADS_CODE) {
        state->loading_ns += now->pause_ns + event_ns(now->event);
        state->load = culprit_of(now);
        return;
    }
    if (now->event->effect == API_FINDS_FUNCTION) {
        take_lookup(state, watch->of_device, now->event->name_hash);
    } else if (UNLIKELY(state->repeats.count)) {
        // It costs nothing while the device has other work, if that can be told.
        if (now->work_ns)
            state->repeats.ns = min_u64(state->repeats.ns, parts_ns(watch, COMPILING));
        blame(watch, claim(watch, state->repeat, COMPILING, state->repeats));
        state->repeats = (struct cost){0};
    }
    state->loading_ns = 0;
}

static void free_names(void *names)
{
    map_free(names);
}

static void explain(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "modules", text);
    buffer_printf(text,
                  " brought a kernel whose name was loaded before. Each held the GPU up for %s, "
                  "with the host's "
                  "time before it.",
                  mean_cost(evidence).text);
}

const struct rule repeated_compilation_rule = {
    "repeated_compilation",
    "The same kernel is compiled or loaded repeatedly",
    .remedies = {"Keep the module, and pass what varies as an argument.",
                 [FRAMEWORK_TORCH] = "Look for shapes or constants that change, and cache "
                                     "autotuning. TORCH_LOGS=recompiles says what changed.",
                 [FRAMEWORK_JAX] =
                     "Look for shapes or static arguments that change, and pad inputs to a few "
                     "sizes. JAX_EXPLAIN_CACHE_MISSES=1 says what changed.",
                 [FRAMEWORK_CUPY] =
                     "Make each RawKernel once, and pass what varies as an argument."},
    WORK_EFFECTS | EFFECT_BIT(LOADS_CODE) | EFFECT_BIT(FINDS_FUNCTION),
    watch,
    explain,
    sizeof(struct state),
    sizeof(struct map),
    free_names,
    .least_count = 10,
    .least_share = USUAL_SHARE,
};
