// One finding for a process, however often it ran out. The ledger shows it, so it watches no calls.
#include "analysis/findings/findings.h"
#include "analysis/memory/lacks.h"

#include <stdio.h>

static bool has_resumed(const struct leaks *leaks, const struct model *model, uint64_t time_ns,
                        uint64_t late_launch_ns)
{
    return late_launch_ns > time_ns || (model->catalog->all_calls.unrecorded &&
                                        leaks->replay.last_work_ns > time_ns + NS_PER_SECOND);
}

static const struct stack *stack_to_mend(const struct incident *incident)
{
    const struct lack *lack = &incident->lack;
    if (lack->why == LACK_GROWTH && !lack->cause.leak.is_rest)
        return lack->cause.leak.stack;
    return lack->why == LACK_FRAGMENTATION && lack->pin_count ? lack->pins->stack
                                                              : incident->leak.stack;
}

static void describe(struct finding *finding, const struct incident *incident)
{
    struct buffer text = {0};
    struct place_frame line = {0};
    place_frame_set(&line, innermost_users_frame(incident->leak.stack));
    buffer_printf(&text, "There was no room for %s",
                  incident->latest.bytes      ? format_bytes(incident->latest.bytes).text
                  : lack_is_of_pool(incident) ? "an array"
                                              : incident->leak.call);
    buffer_printf(&text, incident->device == DEVICE_NONE ? " of pinned memory" : " on GPU %u",
                  incident->device);
    place_frame_append(&text, &line);
    if (finding->count > 1)
        buffer_printf(&text, ", the last of %s times", format_count(finding->count).text);
    buffer_printf(&text, finding->has_resumed ? ". The job then went on." : ".");
    lack_explain(incident, &text);
    snprintf(finding->evidence, sizeof finding->evidence, "%s", (char *)must_have(text.data));
    buffer_free(&text);
}

static void remove_symptoms(struct buffer *findings, enum lack_case why)
{
    bool are_failures_these = false;
    BUFFER_FOR_EACH(const struct finding, other, findings)
        are_failures_these |=
            other->rule == RULE_failed_calls && strstr(other->evidence, "OUT_OF_MEMORY");
    if (are_failures_these)
        findings_remove(findings, RULE_failed_calls);
    if (why == LACK_GROWTH)
        findings_remove(findings, RULE_growing_memory);
}

void out_of_memory_conclude(const struct leaks *leaks, const struct model *model,
                            uint64_t late_launch_ns, struct buffer *findings)
{
    struct finding finding = {RULE_out_of_memory, .processes = 1};
    const struct incident *last = NULL;
    BUFFER_FOR_EACH(const struct incident, incident, &leaks->incidents) {
        if (incident->leak.kind != KIND_out_of_memory || incident->lack.is_retry)
            continue;
        // A pool that is followed would have said so, had it not found room after all.
        bool may_be_absorbed = incident->leak.owner.is_pool &&
                               leaks->replay.pools[incident->device].peak_bytes &&
                               !lack_is_of_pool(incident);
        bool went_on = has_resumed(leaks, model, incident->latest.time_ns, late_launch_ns);
        if (may_be_absorbed && (went_on || framework_of(incident->leak.stack) == FRAMEWORK_TORCH))
            continue;
        last = incident;
        finding.has_resumed = went_on;
        finding.count += incident->leak.amount.all.count;
    }
    if (!last)
        return;
    finding.moments[0] = moment_between(model, last->latest.time_ns, 0);
    finding.lack_case = last->lack.why;
    place_set_stack(&finding.place, stack_to_mend(last));
    finding_set_origin(&finding, model, stack_to_mend(last));
    snprintf(finding.place.subject, sizeof finding.place.subject, "%s",
             lack_is_of_pool(last) ? pool_name(finding.framework) : last->leak.call);
    describe(&finding, last);
    remove_symptoms(findings, last->lack.why);
    *MUST_PUSH(findings, struct finding) = finding;
}

static const char *case_remedies[LACK_CASES][FRAMEWORK_COUNT] = {
    [LACK_PEAK] = {"Hold less at once: use a smaller batch, or free the largest holders sooner.",
                   [FRAMEWORK_TORCH] =
                       "Use a smaller batch with gradient accumulation, activation checkpointing, "
                       "a 16-bit type, or torch.no_grad() where nothing is trained.",
                   [FRAMEWORK_JAX] =
                       "Use a smaller batch, jax.checkpoint, or donate_argnums for the state."},
    [LACK_GROWTH] =
        {"Free what this line makes, or stop keeping references to it. `cutrace leaks` has more.",
         [FRAMEWORK_TORCH] = "Stop keeping references to what this line makes, or keep .item() or "
                             ".detach().cpu() of it. `cutrace leaks` has more."},
    [LACK_FRAGMENTATION] = {"Make the arrays that live long before the large temporary ones.",
                            [FRAMEWORK_TORCH] =
                                "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or make "
                                "this line's tensors before the large temporary ones."},
    [LACK_LIMIT] = {"Raise the pool's limit, or hold less at once.",
                    [FRAMEWORK_TORCH] =
                        "Raise the fraction that is given to "
                        "torch.cuda.set_per_process_memory_fraction(), or hold less at once.",
                    [FRAMEWORK_JAX] =
                        "Raise XLA_PYTHON_CLIENT_MEM_FRACTION, or hold less at once."},
    [LACK_OUTSIDE] = {"See in nvidia-smi what else uses this GPU, and in `cutrace leaks` what this "
                      "process holds outside its pool."},
    [LACK_IDLE_POOL] = {
        "Have the framework give its free memory back first: torch.cuda.empty_cache(), or for JAX, "
        "XLA_PYTHON_CLIENT_PREALLOCATE=false."}};

const struct rule out_of_memory_rule = {"out_of_memory", "Memory ran out",
                                        .case_remedies = case_remedies};
