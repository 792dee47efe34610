// Optional work is measured where it is done. A plain call cannot afford that, and half of its cost
// falls outside cutrace, so it is reckoned from how long the driver takes for a launch on this
// host.
#include "encode/encoder.h"

// Fitted to the PyTorch workloads of `make gpu-bench`.
enum {
    CALLS_IN_A_LAUNCH = 20,
    FOLDED_CALLS_IN_A_LAUNCH = 320,
    USUAL_LAUNCH_NS = 4000,
    LEAST_LAUNCH_NS = 1000,
    LONGEST_LAUNCH_NS = 20000 // Any more is a wait for room in a full stream.
};

// It steps towards each launch, and so stays near their median.
void cost_see_launch(struct cost_meter *meter, uint64_t ns)
{
    uint64_t usual = meter->launch_ns ?: USUAL_LAUNCH_NS;
    if (ns < LONGEST_LAUNCH_NS)
        usual = ns > usual ? usual + usual / 64 : usual - usual / 64;
    meter->launches++;
    meter->launch_ns = max_u64(usual, LEAST_LAUNCH_NS);
}

static bool adds_unmeasured_work(const struct settings *settings)
{
    return settings->gpu == GPU_CUPTI || settings->gpu == GPU_CUPTI_SAMPLED ||
           settings->stacks == STACKS_LAUNCH || settings->stacks == STACKS_ALL ||
           settings->tensors == TENSORS_ON || settings->args == ARGS_KERNEL;
}

void encode_cost(struct encoder *encoder)
{
    struct cost_meter *meter = &encoder->meter;
    if (!meter->calls && !meter->folded_calls)
        return;
    // Rare launches find the driver cold, and say nothing of the calls around them.
    bool are_common = meter->launches > meter->calls / 4;
    uint64_t launch_ns = are_common ? meter->launch_ns : USUAL_LAUNCH_NS;
    uint64_t worked_ns = max_u64(work_done_ns(&encoder->done), meter->worked_ns);
    struct event_writer *events = note_open(encoder, NOTE_COST);
    for (enum cost_kind kind = 0; kind < COST_KINDS; kind++) {
        uint64_t *noted_ns = &encoder->progress.noted_cost_ns[kind];
        uint64_t ns = atomic_load(&encoder->pool->spent_ns[kind]) - *noted_ns;
        *noted_ns += ns;
        if (kind == COST_OF_CALLS)
            ns = meter->calls * launch_ns / CALLS_IN_A_LAUNCH +
                 meter->folded_calls * launch_ns / FOLDED_CALLS_IN_A_LAUNCH;
        if (ns)
            event_add(events, label_for(events, LABEL_KEY, cost_key(kind)), ARG_UNSIGNED, ns);
    }
    event_add_number(events, KEY_WORKING, ARG_UNSIGNED, worked_ns - meter->worked_ns);
    if (adds_unmeasured_work(&encoder->pool->header.settings))
        event_add_number(events, KEY_PARTIAL, ARG_BOOL, true);
    event_close(events);
    *meter = (struct cost_meter){.launch_ns = meter->launch_ns, .worked_ns = worked_ns};
}
