#include "preload/sources/sources.h"

#include "base/message.h"
#include "base/os/shield.h"
#include "preload/session/session.h"
#include "preload/session/thread.h"
#include "preload/sources/hot_path.h"

#include <errno.h>

// `before` steps run in this order and `after` steps in reverse. So the ledger comes before
// timing, which keeps the ledger's work out from between an operation's two events.
// clang-format off
#define SOURCES(X) \
    X(memory) X(places) X(dla) X(graphs) X(callbacks) X(waits) X(cupti) X(timing) X(capture) \
    X(kernel_names) X(kernel_params) X(devices) X(profiler) X(nvtx) X(torch) X(jax) X(pools) \
    X(backward) X(host) X(collectives) X(faults) X(lookup)
// clang-format on

#define DECLARE(name) extern HIDDEN const struct source name##_source;
#define LIST(name) &name##_source,
SOURCES(DECLARE)
static const struct source *const sources[] = {SOURCES(LIST)};

// Runs `statement` for each `source` that has the member.
#define FOR_SOURCES_WITH(member, statement)                                                        \
    for (size_t number = 0; number < COUNT_OF(sources); number++) {                                \
        const struct source *source = sources[number];                                             \
        if (source->member)                                                                        \
            statement;                                                                             \
    }

enum {
    CHANGES_LEDGER = 1 << MOST_OBSERVERS // Above the observers' own bits.
};

static void add_observer(struct observers *out, size_t source, const struct observer *observer)
{
    if (observer && out->count == MOST_OBSERVERS) {
        message_print("a call has too many observers: raise MOST_OBSERVERS and rebuild cutrace");
    } else if (observer) {
        out->each[out->count] = observer;
        out->sources[out->count++] = (uint8_t)source;
    }
}

static void add_payload(struct observers *out, size_t source, size_t room)
{
    if (room) {
        out->payload_source = (uint8_t)source;
        out->payload_room = (uint16_t)room;
    }
}

const _Atomic bool *sources_find_observers(const struct api_function *function,
                                           struct observers *out)
{
    HOT_DATA static _Atomic bool always = true, never = false;
    session_prepare();
    *out = (struct observers){0};
    FOR_SOURCES_WITH(payload_room, add_payload(out, number, source->payload_room(function)))
    FOR_SOURCES_WITH(observer_for, add_observer(out, number, source->observer_for(function)))
    if (out->count == 0 || sources_observe_only_news(function->base))
        return &never;
    return out->count == 1 && out->each[0]->gate ? out->each[0]->gate : &always;
}

// No signal handler runs behind the shield, so a call from there comes from a library that cutrace
// itself is using, and is not observed.
unsigned sources_before(const struct observers *observers, struct observed_call *observed)
{
    if (shield_is_up())
        return 0;
    unsigned taking_part = 0;
    int saved_errno = errno;
    for (size_t i = 0; i < observers->count; i++) {
        const struct observer *observer = observers->each[i];
        bool (*admits)(void) = sources[observers->sources[i]]->admits;
        if ((observer->gate && !atomic_load(observer->gate)) || (admits && !admits()))
            continue;
        taking_part |= 1U << i | (observer->changes_ledger ? CHANGES_LEDGER : 0);
        observed->observer = observer;
        if (observer->before)
            observer->before(observed);
    }
    if (taking_part & CHANGES_LEDGER)
        thread_begin_change(observed->origin.sp);
    errno = saved_errno;
    return taking_part;
}

void sources_after(const struct observers *observers, unsigned taking_part,
                   struct observed_call *observed)
{
    if (!taking_part)
        return;
    int saved_errno = errno;
    for (size_t i = observers->count; i-- > 0;) {
        observed->observer = observers->each[i];
        if ((taking_part >> i & 1) && observed->observer->after)
            observed->observer->after(observed);
    }
    if (taking_part & CHANGES_LEDGER)
        thread_end_change(observed->origin.sp);
    errno = saved_errno;
}

void sources_after_failure(struct observed_call *observed)
{
    FOR_SOURCES_WITH(after_failure, source_run(source->after_failure, observed))
}

void sources_after_first_launch(struct observed_call *observed)
{
    FOR_SOURCES_WITH(after_first_launch, source_run(source->after_first_launch, observed));
}

void sources_after_capture(struct observed_call *observed)
{
    FOR_SOURCES_WITH(after_capture, source_run(source->after_capture, observed));
}

stack_id sources_extend_stack(stack_id stack)
{
    FOR_SOURCES_WITH(extend_stack, stack = source->extend_stack(stack));
    return stack;
}

uint64_t sources_after_sweep(struct encoder *encoder)
{
    uint64_t nap_ns = UINT64_MAX;
    FOR_SOURCES_WITH(after_sweep, nap_ns = min_u64(nap_ns, source->after_sweep(encoder)));
    return nap_ns;
}

size_t sources_write_payload(const struct observers *observers, const struct finished_call *call,
                             uint8_t *out)
{
    if (!call->succeeded || shield_is_up() || !session_pool())
        return 0;
    int saved_errno = errno;
    size_t size = sources[observers->payload_source]->write_payload(call, out);
    errno = saved_errno;
    return size;
}

#define DEFINE_BROADCAST(member)                                                                   \
    void sources_##member(void)                                                                    \
    {                                                                                              \
        FOR_SOURCES_WITH(member, source->member())                                                 \
    }
DEFINE_BROADCAST(start)
DEFINE_BROADCAST(flush)
DEFINE_BROADCAST(stop)
DEFINE_BROADCAST(after_fork)
DEFINE_BROADCAST(after_unload)
