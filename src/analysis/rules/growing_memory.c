// It costs no time, until the device is full. The ledger shows it, so it watches no calls.
#include "analysis/findings/findings.h"
#include "analysis/memory/lacks.h"

#include <stdio.h>

void growing_memory_conclude(const struct leaks *leaks, const struct model *model,
                             struct buffer *findings)
{
    const struct rising *fastest = BUFFER_ITEMS(&leaks->risings, struct rising);
    if (!leaks->risings.size || kind_class(fastest->leak.kind) == CLASS_HANDLE)
        return;
    struct finding *finding = must_push(findings, sizeof *finding);
    *finding =
        (struct finding){RULE_growing_memory, .count = 1,
                         .among_ns = phases_total_ns(&model->phases, PHASE_STEADY), .processes = 1};
    finding->moments[0] =
        moment_between(model, fastest->growth.since_ns, leaks->replay.last_work_ns);
    place_set_stack(&finding->place, fastest->leak.stack);
    finding_set_origin(finding, model, fastest->leak.stack);
    snprintf(finding->place.subject, sizeof finding->place.subject, "%s", fastest->leak.call);
    struct buffer text = {0};
    buffer_printf(&text, "%s %s memory rises steadily, ",
                  fastest->leak.is_rest ? "No sample shows where, but" : "Its",
                  kind_name(fastest->leak.kind));
    rising_append_rate(fastest, &text);
    if (fastest->block_bytes)
        buffer_printf(&text, ", in blocks of %s", format_bytes(fastest->block_bytes).text);
    buffer_printf(&text, ".");
    const struct process_memory *process = BUFFER_ITEMS(&leaks->processes, struct process_memory);
    BUFFER_FOR_EACH(const struct device_memory, device, &process->devices)
        if (device->device == fastest->device && device->seconds_until_full >= 0)
            buffer_printf(
                &text, " GPU %u will be full %s after the last work.", device->device,
                format_long_duration(totals_whole(1e9 * device->seconds_until_full)).text);
    snprintf(finding->evidence, sizeof finding->evidence, "%s", (char *)must_have(text.data));
    buffer_free(&text);
}

const struct rule growing_memory_rule = {
    "growing_memory",
    "Memory keeps growing",
    .remedies =
        {"Free what this line makes, or stop keeping references to it. `cutrace leaks` has more.",
         [FRAMEWORK_TORCH] = "Stop keeping references to what this line makes. `cutrace leaks` has "
                             "more, and CUTRACE_TENSORS=on follows every tensor."},
};
