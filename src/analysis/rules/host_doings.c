// The device waits while the sampler sees the host at one known thing. These come now and then, and
// so they also count in the pauses between steps.
#include "analysis/findings/rule.h"

#define RARE_SHARE 0.05

static void explain_idle(const struct evidence *evidence, struct buffer *text)
{
    buffer_printf(text, "The GPU sat idle in ");
    explain_count(evidence, evidence->total.count == 1 ? "gap" : "gaps", text);
    buffer_printf(text, " while the thread %.60s ", evidence->detail);
}

#define EXPLAIN(name, words)                                                                       \
    static void explain_##name(const struct evidence *evidence, struct buffer *text)               \
    {                                                                                              \
        explain_idle(evidence, text);                                                              \
        buffer_printf(text, words);                                                                \
    }

EXPLAIN(compiling, "compiled code.")
EXPLAIN(saving, "saved a checkpoint.")
EXPLAIN(evaluating, "evaluated on the host.")
EXPLAIN(collecting, "ran Python's garbage collector.")
EXPLAIN(hogging, "held the GIL, which the launching thread needed.")
EXPLAIN(starving, "was ready to run, but had no core.")

const struct rule compilation_rule = {
    "compilation",
    "The GPU waits for code to be compiled again",
    .remedies = {"Compile once, before the loop, and pass what varies as an argument.",
                 [FRAMEWORK_TORCH] =
                     "Pad inputs to a few sizes, or mark the changing dimension with "
                     "torch._dynamo.mark_dynamic. TORCH_LOGS=recompiles says what changed.",
                 [FRAMEWORK_JAX] = "Pad inputs to a few sizes, and keep static arguments fixed. "
                                   "JAX_EXPLAIN_CACHE_MISSES=1 says what changed.",
                 [FRAMEWORK_CUPY] = "Make each kernel once, and pass what varies as an argument."},
    WORK_EFFECTS,
    watch_doing,
    explain_compiling,
    .doing = DOING_COMPILATION,
    .least_count = 2,
    .least_share = RARE_SHARE,
    .phases = COUNTS_IN_PAUSES,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};

const struct rule checkpoint_rule = {
    "checkpoint",
    "The GPU waits for checkpoints",
    .remedies =
        {"Save less often, or copy the state to the host and write it in another thread.",
         [FRAMEWORK_TORCH] =
             "Save less often, or in the background with torch.distributed.checkpoint.async_save.",
         [FRAMEWORK_JAX] = "Save less often, or in the background with Orbax's AsyncCheckpointer."},
    WORK_EFFECTS,
    watch_doing,
    explain_saving,
    .doing = DOING_CHECKPOINT,
    .least_count = 2,
    .least_share = RARE_SHARE,
    .phases = COUNTS_IN_PAUSES,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};

const struct rule evaluation_rule = {
    "evaluation",
    "The GPU waits for evaluation on the host",
    .remedies = {"Evaluate less often, compute the metrics on the device, or hand them to another "
                 "process."},
    WORK_EFFECTS,
    watch_doing,
    explain_evaluating,
    .doing = DOING_EVALUATION,
    .least_count = 2,
    .least_share = RARE_SHARE,
    .phases = COUNTS_IN_PAUSES,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};

const struct rule garbage_collection_rule = {
    "garbage_collection",
    "The GPU waits for garbage collection",
    .remedies = {"Do not call gc.collect() in the loop. Call gc.freeze() after start-up, so that "
                 "collections skip old objects."},
    WORK_EFFECTS,
    watch_doing,
    explain_collecting,
    .doing = DOING_GARBAGE,
    .least_count = 2,
    .least_share = RARE_SHARE,
    .phases = COUNTS_IN_PAUSES,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};

const struct rule gil_contention_rule = {
    "gil_contention",
    "Another thread hogs the GIL",
    .remedies =
        {"Move this thread's work to another process, or let it do less between its sleeps."},
    WORK_EFFECTS,
    watch_doing,
    explain_hogging,
    .doing = DOING_GIL,
    .least_count = 10,
    .least_share = RARE_SHARE,
    .phases = COUNTS_IN_PAUSES,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};

const struct rule starved_cpu_rule = {
    "starved_cpu",
    "The job is starved of CPU",
    .remedies = {"Give it more cores, or run fewer threads and processes beside it. Check its "
                 "affinity, and its container's CPU limit."},
    WORK_EFFECTS,
    watch_doing,
    explain_starving,
    .doing = DOING_STARVED,
    .least_count = 10,
    .least_share = 2 * RARE_SHARE,
    .phases = COUNTS_IN_PAUSES,
    .trigger = ON_PAUSE,
    .needs_every_call = true,
};
