#include "preload/sources/source.h"

#include "base/os/shield.h"
#include "encode/work_done.h"
#include "preload/session/session.h"
#include "preload/session/thread.h"
#include "preload/sources/sources.h"
#include "preload/unwind/capture.h"
#include "preload/unwind/python.h"

#include <errno.h>

bool source_has_recording(void)
{
    return session_pool() != NULL;
}

void source_run(void (*step)(struct observed_call *), struct observed_call *observed)
{
    if (shield_is_up() || !session_pool())
        return;
    int saved_errno = errno;
    step(observed);
    errno = saved_errno;
}

stack_id observed_stack(struct observed_call *observed)
{
    if (observed->stack || session_settings()->stacks == STACKS_NONE)
        return observed->stack;
    observed->stack = stack_capture(observed->origin, NULL);
    const struct api_function *function = observed->call.function;
    if (function && (effect_enqueues_work(function->effect) || effect_waits(function->effect) ||
                     function->effect == API_LOADS_CODE))
        observed->stack = sources_extend_stack(observed->stack);
    if (thread_is_attached())
        atomic_store_explicit(&this_thread.queue->python_state, python_own_state(),
                              memory_order_relaxed);
    return observed->stack;
}

uint64_t observed_field(const struct observed_call *observed, size_t position, const char *name)
{
    const struct api_type *type = observed->call.function->params[position].type;
    for (const struct api_field *field = type->fields; field < type->fields + type->count; field++)
        if (strcmp(field->name, name) == 0)
            return place_read(&observed->call,
                              (struct api_place){(uint8_t)position, (uint8_t)field->type->size,
                                                 true, field->offset},
                              0);
    return 0;
}
