#include "analysis/endings/endings.h"

#include "analysis/endings/suspects.h"
#include "support/diagnostic.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

struct ending {
    const struct model *model;
    const struct failures *failures;
    struct buffer *findings;
    struct buffer text;
    struct moment moment;
};

// It takes the text as its evidence. `stack` may be NULL.
static void conclude(struct ending *ending, struct finding *finding, const char *subject,
                     const struct stack *stack)
{
    finding->count = finding->processes = 1;
    finding->moments[0] = ending->moment;
    if (stack)
        place_set_stack(&finding->place, stack);
    snprintf(finding->place.subject, sizeof finding->place.subject, "%s", subject);
    finding_set_origin(finding, ending->model, stack);
    snprintf(finding->evidence, sizeof finding->evidence, "%s",
             (char *)must_have(ending->text.data));
    ending->text.size = 0;
    *MUST_PUSH(ending->findings, struct finding) = *finding;
}

static const struct stack *stack_of(const struct ending *ending, uint64_t id)
{
    return stacks_resolve(ending->model->stacks, id);
}

static void append_line(struct ending *ending, const struct stack *stack)
{
    struct place_frame frame = {0};
    place_frame_set(&frame, stack ? innermost_users_frame(stack) : NULL);
    place_frame_append(&ending->text, &frame);
}

// NULL unless a core dump names it.
static const struct core_kernel *read_core(const struct process_facts *process, bool is_expected,
                                           struct core_kernel *core)
{
    char *path = process_core_path(process);
    const char *problem =
        path && (is_expected || access(path, F_OK) == 0) ? core_read(core, path) : NULL;
    if (problem)
        diagnostic("%s %s, so the faulting kernel is only guessed", path, problem);
    free(path);
    return core->fault && core->name[0] ? core : NULL;
}

static void append_report_of_fault(struct ending *ending, const struct failure *failure,
                                   const struct finding *finding)
{
    struct buffer *text = &ending->text;
    buffer_printf(text, "%.60s returned %.60s", failure->call, failure->result);
    append_line(ending, stack_of(ending, failure->stack));
    buffer_printf(text, ", but that call only reports the fault. ");
    if (strstr(failure->result, "UNCORRECTABLE") || strstr(failure->result, "CONTAINED"))
        buffer_printf(text, "It is one of the hardware, so this work is likely innocent.");
    else if (finding->fault[0])
        buffer_printf(text, "That kernel caused it.");
    else
        buffer_printf(text, "An earlier kernel caused it. %s",
                      finding->suspect_count
                          ? "The suspects were queued and not known to be complete. Their order "
                            "is a guess."
                          : "The trace has no work that was unfinished then.");
}

// While the driver dumps a core, the call that waits for the faulting kernel can succeed.
static void explain_fault(struct ending *ending, const struct failure *failure)
{
    struct core_kernel core = {0};
    struct finding finding = {.rule = RULE_device_fault};
    const struct core_kernel *exact = read_core(ending->model->process, failure->call, &core);
    if (!exact && !failure->call)
        return;
    const struct stack *stack = suspects_rank(ending->failures, ending->model, exact, &finding);
    struct buffer *text = &ending->text;
    if (exact) {
        buffer_printf(text, "The core dump shows %s in %.100s", exact->fault, exact->name);
        core_kernel_append_place(text, exact);
        buffer_printf(text, ". ");
        snprintf(finding.fault, sizeof finding.fault, "%s", exact->fault);
        snprintf(finding.source.function, sizeof finding.source.function, "%.119s", exact->name);
        snprintf(finding.source.file, sizeof finding.source.file, "%s", exact->file);
        snprintf(finding.suspects->name, sizeof finding.suspects->name, "%.511s", exact->name);
        finding.source.line = exact->line;
        finding.suspect_count = finding.suspect_count ?: 1;
    }
    if (failure->call)
        append_report_of_fault(ending, failure, &finding);
    else
        buffer_printf(text, "No call returned an error for it.");
    conclude(ending, &finding, finding.suspects->name, stack);
}

// A data loader's worker is forked, and libraries may try CUDA there and do without.
static bool is_asked_by_user(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count && !stack->frames[i]->is_users; i++)
        if (strstr(stack->frames[i]->file, "/multiprocessing/") ||
            strcmp(stack->frames[i]->function, "is_available") == 0)
            return false;
    return true;
}

static void explain_fork(struct ending *ending, const struct failure *failure)
{
    const struct noted_place *init = &ending->failures->init;
    const struct stack *stack = stack_of(ending, init->stack);
    if (!init->pid || init->pid == ending->model->process->pid ||
        !is_asked_by_user(stack_of(ending, failure->stack)))
        return;
    buffer_printf(&ending->text, "In process %" PRIu64 ", %.60s failed",
                  ending->model->process->pid, failure->call);
    append_line(ending, stack_of(ending, failure->stack));
    buffer_printf(&ending->text, ". It was forked from process %" PRIu64 ", which had started CUDA",
                  init->pid);
    append_line(ending, stack);
    buffer_printf(&ending->text, ". No child of that process can use CUDA.");
    conclude(ending, &(struct finding){.rule = RULE_init_before_fork}, "cuInit", stack);
}

static void explain_image(struct ending *ending, const struct failure *failure)
{
    const struct stack *stack = stack_of(ending, failure->stack);
    const struct device_facts *device = process_device(ending->model->process, failure->device);
    struct owner owner = owner_of(stack);
    buffer_printf(&ending->text, "%.60s found no code for this GPU", failure->call);
    if (device)
        buffer_printf(&ending->text, ", %.100s, whose compute capability is %s", device->name,
                      device->compute_capability);
    buffer_printf(&ending->text, ".%s%s%s", owner.name[0] ? " The call came from " : "", owner.name,
                  owner.name[0] ? "." : "");
    conclude(ending, &(struct finding){.rule = RULE_no_kernel_image}, failure->call, stack);
}

static void append_driver(struct ending *ending)
{
    const struct process_facts *process = ending->model->process;
    buffer_printf(&ending->text, " The driver is %.200s, for CUDA %s.", process->driver_path,
                  format_cuda_version(process->cuda_version).text);
}

static void explain_driver(struct ending *ending, const struct failure *failure)
{
    static const char *const causes[][2] = {
        {"PTX", "the code's PTX is from a newer toolkit than the driver"},
        {"NEWER", "it needs a newer driver"},
        {"MISMATCH", "libcuda and the kernel's module are of different releases"},
        {"COMPAT", "this GPU cannot use the forward-compatible libcuda"},
        {"STUB", "this libcuda is the toolkit's stub, which is only for linking"}};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strstr(failure->result, causes[i][0]))
            buffer_printf(&ending->text, "%.60s returned %.60s: %s.", failure->call,
                          failure->result, causes[i][1]);
    append_driver(ending);
    conclude(ending, &(struct finding){.rule = RULE_unfit_driver}, failure->call,
             stack_of(ending, failure->stack));
}

// The runtime compares the versions for itself, so no call of the driver fails. Only a trace that
// has the look-ups can show that no cuInit followed them.
static void explain_runtime(struct ending *ending)
{
    const struct totals *calls = &ending->model->catalog->tables[TABLE_CALLS];
    const struct stack *stack = stack_of(ending, ending->failures->loader.stack);
    if (!ending->failures->loader.stack || !owner_of(stack).is_runtime ||
        !totals_find(calls, "cuGetProcAddress", "") || totals_find(calls, "cuInit", "") ||
        ending->failures->init.pid)
        return;
    buffer_printf(&ending->text, "The CUDA runtime loaded the driver and gave up before cuInit, as "
                                 "it does when the driver is older than its own major release.");
    append_driver(ending);
    conclude(ending, &(struct finding){.rule = RULE_unfit_driver}, "cuGetProcAddress", stack);
}

static void explain_capture(struct ending *ending, const struct failure *failure)
{
    static const char *const causes[][2] = {
        {"INVALIDATED", "found the capture ruined already, by a call that the trace lacks"},
        {"UNJOINED", "found a stream that was forked from the capture and never joined"},
        {"IMPLICIT", "used the legacy default stream, which would wait for the capture"},
        {"ISOLATION", "made the capture depend on work outside it"},
        {"", "is not allowed while a stream is being captured"}};
    size_t cause = 0;
    while (!strstr(failure->result, causes[cause][0]))
        cause++;
    buffer_printf(&ending->text, "%.60s %s. It returned %.60s, and no graph was made.",
                  failure->call, causes[cause][1], failure->result);
    conclude(ending, &(struct finding){.rule = RULE_ruined_capture}, failure->call,
             stack_of(ending, failure->stack));
}

static void explain_wait(struct ending *ending, const struct process_state *process)
{
    const struct call_in_flight *call = process_longest_call(process);
    uint64_t ns = call ? age_ns(process, call->start_ns) : 0;
    struct buffer *text = &ending->text;
    ending->moment = moment_between(ending->model, call ? call->start_ns : 0, UINT64_MAX);
    if (process->deadlocked_callback) {
        hang_describe_deadlock(process, text);
        call = process_call_of(process, process->gil_holder);
        conclude(ending, &(struct finding){.rule = RULE_gil_deadlock}, call->call, call->stack);
        return;
    }
    // A job that often waits for as long was only interrupted.
    if (ns < STALL_NS || ns < 2 * process->long_wait_ns)
        return;
    bool is_running = process->rank.fate == FATE_RUNNING;
    buffer_printf(text, "%s %.60s %s been blocked for %s.",
                  is_running ? "The process still runs, and" : "When its trace ended,", call->call,
                  is_running ? "has" : "had", format_long_duration(ns).text);
    BUFFER_FOR_EACH(const struct unfinished_stream, stream, &process->streams) {
        if (stream->certainty == SURELY_RUNNING) {
            buffer_printf(text, " The device was running %.100s", stream->first.name);
            buffer_printf(text,
                          stream->graph.count ? ", which was captured" : ", which was launched");
            append_line(ending, stream->graph.count ? stream->graph.stack : stream->stack);
            buffer_printf(text, ".");
            break;
        }
    }
    conclude(ending, &(struct finding){.rule = RULE_stuck_call}, call->call, call->stack);
}

void endings_conclude(const struct hang *hang, const struct model *model, struct buffer *findings)
{
    static void (*const explainers[FAILURE_KINDS])(struct ending *, const struct failure *) = {
        explain_fault, explain_fork, explain_image, explain_driver, explain_capture};
    struct ending ending = {model, &hang->failures, .findings = findings};
    size_t size = findings->size;
    for (enum failure_kind kind = 0; kind < FAILURE_KINDS; kind++) {
        const struct failure *failure = &hang->failures.each[kind];
        ending.moment = moment_between(model, failure->time_ns ?: UINT64_MAX, 0);
        if (kind == FAILED_ON_DEVICE || failures_fatal(&hang->failures, model, kind))
            explainers[kind](&ending, failure);
    }
    ending.moment = moment_between(model, UINT64_MAX, 0);
    explain_runtime(&ending);
    if (findings->size > size)
        findings_remove(findings, RULE_failed_calls);
    else
        explain_wait(&ending, hang_current(hang));
    buffer_free(&ending.text);
}

struct finding *endings_add_stall(const struct diagnosis *diagnosis, struct buffer *findings)
{
    const struct stalls *stalls = &diagnosis->stalls;
    const struct stall *first = BUFFER_ITEMS(&stalls->each, struct stall);
    if (!stalls->roots.size)
        return NULL;
    struct buffer text = {0};
    struct finding *finding = MUST_PUSH(findings, struct finding);
    const struct user_frames *frames =
        &job_rank(&diagnosis->job, *BUFFER_ITEMS(&stalls->roots, size_t))->where;
    if (stall_is_mismatch(first))
        frames = BUFFER_ITEMS(&first->parties, struct stall_party)[1].frames;
    else if (!frames->each->function[0] && first->parties.size)
        frames = BUFFER_ITEMS(&first->parties, struct stall_party)->frames;
    stalls_describe_roots(&diagnosis->job, stalls, &text);
    buffer_printf(&text, " ");
    stall_describe(&diagnosis->job, first, &text);
    finding->rule = RULE_stuck_collective;
    finding->process = *BUFFER_ITEMS(&stalls->roots, size_t);
    finding->count = BUFFER_COUNT(&stalls->each, struct stall);
    finding->processes = BUFFER_COUNT(&stalls->roots, size_t);
    finding->why_no_line = frames->each->function[0] ? HAS_LINE : NO_LINE_NOT_SAMPLED;
    memcpy(finding->place.frames, frames, sizeof *frames);
    snprintf(finding->place.subject, sizeof finding->place.subject, "NCCL");
    snprintf(finding->evidence, sizeof finding->evidence, "%s", (char *)must_have(text.data));
    buffer_free(&text);
    return finding;
}
