#include "analysis/endings/failures.h"

#include "analysis/stacks/owners.h"

static enum failure_kind kind_of(const char *result)
{
    static const struct {
        const char *name;
        enum failure_kind kind;
    } kinds[] = {{"NOT_INITIALIZED", FAILED_BEFORE_INIT},
                 {"NO_BINARY_FOR_GPU", FAILED_WITHOUT_IMAGE},
                 {"UNSUPPORTED_PTX_VERSION", FAILED_BY_DRIVER},
                 {"CALL_REQUIRES_NEWER_DRIVER", FAILED_BY_DRIVER},
                 {"SYSTEM_DRIVER_MISMATCH", FAILED_BY_DRIVER},
                 {"COMPAT_NOT_SUPPORTED_ON_DEVICE", FAILED_BY_DRIVER},
                 {"STUB_LIBRARY", FAILED_BY_DRIVER},
                 {"STREAM_CAPTURE_", FAILED_IN_CAPTURE},
                 {"CAPTURED_EVENT", FAILED_IN_CAPTURE}};
    const char *name = after_prefix(result, "CUDA_ERROR_") ?: "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (after_prefix(name, kinds[i].name))
            return kinds[i].kind;
    return is_device_fault(result) ? FAILED_ON_DEVICE : FAILURE_KINDS;
}

void failures_take_note(struct failures *failures, const struct item *note)
{
    bool is_init = strcmp(note->name, NOTE_INIT) == 0;
    if (!is_init && strcmp(note->name, NOTE_LOADER) != 0)
        return;
    struct noted_place *noted = is_init ? &failures->init : &failures->loader;
    struct item rest = *note;
    for (struct trace_arg arg; item_next_arg(&rest, &arg);)
        *(arg.known == IS_STACK_ID ? &noted->stack : &noted->pid) = arg.value;
}

static bool is_recent(const struct failure *failure, const struct model *model)
{
    return failure->call && model->queues.launches - failure->launches < MOST_LAUNCHES_AFTER;
}

// Asking whether the legacy stream is capturing fails, and does no harm. NCCL looks all its kernels
// up as it starts, those for other GPUs too.
static bool counts(enum failure_kind kind, const struct model *model, const struct activity *call)
{
    if (kind == FAILED_WITHOUT_IMAGE && call->event->effect != API_ENQUEUES_KERNEL)
        return !after_prefix(owner_of(stacks_resolve(model->stacks, call->event->stack)).name,
                             "libnccl");
    if (kind == FAILED_BEFORE_INIT)
        return strcmp(call->name, "cuInit") == 0 || !(call->flags & IS_TOLERATED);
    return kind < FAILURE_KINDS &&
           (kind != FAILED_IN_CAPTURE || (strcmp(call->name, "cuStreamIsCapturing") != 0 &&
                                          strcmp(call->name, "cuStreamGetCaptureInfo") != 0));
}

void failures_take_call(struct failures *failures, struct unfinished *unfinished,
                        const struct model *model, const struct activity *call)
{
    const struct event *event = call->event;
    if (LIKELY(!(event->flags & HAS_FAILED))) {
        // Where NCCL is linked statically, only this shows that its look-ups did no harm.
        if (UNLIKELY(event->flags & IS_COLLECTIVE))
            failures->each[FAILED_WITHOUT_IMAGE].call = NULL;
        return;
    }
    enum failure_kind kind = kind_of(call->detail);
    if (!counts(kind, model, call) || is_recent(&failures->each[kind], model) ||
        (kind == FAILED_ON_DEVICE && failures->each[kind].call))
        return;
    failures->each[kind] = (struct failure){call->name,   call->detail,   event->stack,
                                            call->device, event->time_ns, model->queues.launches};
    if (kind == FAILED_ON_DEVICE)
        unfinished_list(unfinished, model, call->device, &failures->queued);
}

// A fault ends its context, whatever goes on in another.
const struct failure *failures_fatal(const struct failures *failures, const struct model *model,
                                     enum failure_kind kind)
{
    const struct failure *failure = &failures->each[kind];
    return (kind == FAILED_ON_DEVICE && failure->call) || is_recent(failure, model) ? failure
                                                                                    : NULL;
}

void failures_free(struct failures *failures)
{
    buffer_free(&failures->queued);
    *failures = (struct failures){0};
}
