#include "preload/sources/callbacks/callbacks.h"

#include "preload/driver/driver.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/graphs/node_structs.h"
#include "preload/sources/timing/timing.h"
#include "preload/unwind/binaries.h"

enum {
    THUNK_COUNT = 512,
    MAX_QUEUED = 1 << 13
};

// Serves both kinds: a host function takes the first word alone, and that is its data.
typedef void callback_function(uint64_t stream_or_data, uint64_t status, uint64_t data);

struct target {
    callback_function *function;
    bool has_status;
    binary_id module;
    uint64_t offset;
    uint64_t checked_at; // One more than the count of unloads when it was last seen in its module.
};

struct queued {
    const struct target *target; // NULL once it has run.
    uint64_t data;
    uint64_t stream;
    struct call_site site;
    uint64_t context;
};

// Under the lock. Only `checked_at` changes once a target is counted.
static struct target targets[THUNK_COUNT];
static size_t target_count;
static struct queued queue[MAX_QUEUED];
static uint64_t queue_start, queue_end;

static struct queued take_queued(const struct target *target, uint64_t data)
{
    struct queued found = {0};
    gpu_lock();
    for (uint64_t at = queue_start; at < queue_end && !found.target; at++) {
        struct queued *entry = &queue[at % MAX_QUEUED];
        if (entry->target == target && entry->data == data) {
            found = *entry;
            entry->target = NULL;
        }
    }
    while (queue_start < queue_end && !queue[queue_start % MAX_QUEUED].target)
        queue_start++;
    gpu_unlock();
    return found;
}

// On the driver's thread, where no CUDA call is allowed.
static __attribute__((noinline)) void run_callback(size_t number, uint64_t first, uint64_t status,
                                                   uint64_t data)
{
    const struct target *target = &targets[number];
    struct queued queued = take_queued(target, target->has_status ? data : first);
    struct callback_record record = {queued.site,    queued.stream,    target->offset,
                                     target->module, (uint32_t)status, target->has_status};
    uint32_t frame = (uint32_t)(uintptr_t)&record;
    bool is_recorded = thread_emit(RECORD_CALLBACK, frame, &record, sizeof record);
    target->function(first, status, data);
    if (is_recorded)
        thread_emit(RECORD_END, frame, NULL, 0);
}

// Their numbers are written in octal.
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n)                                                                           \
    EIGHT(X, n##0)                                                                                 \
    EIGHT(X, n##1)                                                                                 \
    EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_THUNK(X)                                                                              \
    SIXTY_FOUR(X, 00)                                                                              \
    SIXTY_FOUR(X, 01)                                                                              \
    SIXTY_FOUR(X, 02)                                                                              \
    SIXTY_FOUR(X, 03) SIXTY_FOUR(X, 04) SIXTY_FOUR(X, 05) SIXTY_FOUR(X, 06) SIXTY_FOUR(X, 07)
#define DEFINE_THUNK(n)                                                                            \
    static void thunk_##n(uint64_t first, uint64_t status, uint64_t data)                          \
    {                                                                                              \
        run_callback(n, first, status, data);                                                      \
    }
#define LIST_THUNK(n) thunk_##n,
EACH_THUNK(DEFINE_THUNK)
static callback_function *const thunks[THUNK_COUNT] = {EACH_THUNK(LIST_THUNK)};

// By its module, or else among those that were checked at the same count of unloads.
static struct target *find_target(const struct target *wanted, bool knows_module)
{
    for (struct target *target = targets; target < targets + target_count; target++)
        if (target->function == wanted->function && target->has_status == wanted->has_status &&
            (knows_module ? target->module == wanted->module
                          : target->checked_at == wanted->checked_at))
            return target;
    return NULL;
}

// An address may come to mean another function after an unload, so its module is part of it.
// Finding that walks through every module, which takes longer than the call.
static const struct target *target_for(callback_function *function, bool has_status)
{
    struct target wanted = {function, has_status, .checked_at = module_unload_count() + 1};
    gpu_lock();
    struct target *target = find_target(&wanted, false);
    gpu_unlock();
    if (target)
        return target;
    struct module module = module_holding((const void *)function);
    wanted.module = module.position ? binary_of(&module) : 0;
    wanted.offset = (uintptr_t)function - module.base;
    gpu_lock();
    if ((target = find_target(&wanted, true))) {
        target->checked_at = wanted.checked_at;
    } else if (target_count < THUNK_COUNT) {
        target = &targets[target_count++];
        *target = wanted;
    }
    gpu_unlock();
    return target;
}

static void before_enqueuing(struct observed_call *observed)
{
    const uint64_t *words = observed->call.words;
    bool has_status = observed->call.function->base == API_cuStreamAddCallback;
    const struct target *target = words[1] ? target_for(as_pointer(words[1]), has_status) : NULL;
    if (!target) {
        if (words[1])
            thread_count_lost_events(1);
        return;
    }
    // Queued before the call, because the callback may run before the call returns.
    if (!capture_may_be_open() || stream_is_free_of_capture(call_stream(&observed->call))) {
        uint64_t context = 0;
        DRIVER(cuStreamGetCtx, call_stream(&observed->call), &context);
        gpu_lock();
        queue_start += queue_end - queue_start == MAX_QUEUED;
        queue[queue_end++ % MAX_QUEUED] =
            (struct queued){target, words[2], words[0], observed->site, context};
        observed->memo = queue_end;
        gpu_unlock();
    }
    observed->forwarded[1] = (uintptr_t)thunks[target - targets];
}

static void after_enqueuing(struct observed_call *observed)
{
    if (observed->call.succeeded || !observed->memo)
        return;
    gpu_lock();
    if (observed->memo > queue_start)
        queue[(observed->memo - 1) % MAX_QUEUED].target = NULL;
    gpu_unlock();
}

void callbacks_forget_queued(uint64_t context)
{
    for (uint64_t at = queue_start; at < queue_end; at++)
        if (queue[at % MAX_QUEUED].context == context)
            queue[at % MAX_QUEUED].target = NULL;
}

// A captured callback is a graph's node, and the program must read its own function back.
static void restore_function(callback_function **function)
{
    gpu_lock();
    for (size_t i = 0; i < target_count; i++)
        if (*function == thunks[i])
            *function = targets[i].function;
    gpu_unlock();
}

static void hide_in_host_node(struct observed_call *observed)
{
    if (observed->call.succeeded)
        restore_function(as_pointer(observed->call.words[1]));
}

static void hide_in_any_node(struct observed_call *observed)
{
    uint64_t params = observed->call.words[1];
    if (observed->call.succeeded && load_integer(as_pointer(params), 4) == NODE_HOST)
        restore_function(as_pointer(params + NODE_PARAMS_OFFSET));
}

static const struct observer *observer_for(const struct api_function *function)
{
    if (function->effect == API_ENQUEUES_CALLBACK)
        return OBSERVER(before_enqueuing, .after = after_enqueuing);
    switch (function->base) {
    case API_cuGraphHostNodeGetParams:
        return OBSERVER(.after = hide_in_host_node);
    case API_cuGraphNodeGetParams:
        return OBSERVER(.after = hide_in_any_node);
    default:
        return NULL;
    }
}

const struct source callbacks_source = {.observer_for = observer_for,
                                        .admits = timing_admits_thread};
