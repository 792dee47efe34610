// Streams, their threads and callbacks.
#include "sim.h"

#include <signal.h>
#include <stdlib.h>

enum {
    LEGACY_HANDLE = 1,
    PER_THREAD_HANDLE = 2
};

struct stream *sim_stream(CUstream handle, bool per_thread)
{
    static __thread struct stream *own;
    struct context *context = sim_current_context();
    uintptr_t number = (uintptr_t)handle ?: (per_thread ? PER_THREAD_HANDLE : LEGACY_HANDLE);
    if (number == LEGACY_HANDLE)
        return context->legacy_stream;
    if (number != PER_THREAD_HANDLE)
        return sim_is(handle, STREAM) ? handle : NULL;
    if (!own || own->object.context != context)
        own = sim_create(STREAM, sizeof *own, context);
    return own;
}

// It ends when the stream is idle, so that no thread outlives the work.
static void *work(void *argument)
{
    struct stream *stream = argument;
    LOCKED();
    for (struct operation *operation; (operation = stream->first); free(operation)) {
        pthread_mutex_unlock(&sim_lock);
        if (operation->runs_after_error || !stream->object.context->sticky_error)
            operation->run(operation);
        pthread_mutex_lock(&sim_lock);
        stream->first = operation->next;
        pthread_cond_broadcast(&sim_changed);
    }
    stream->has_worker = false;
    return NULL;
}

static void start_worker(struct stream *stream)
{
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, stream) != 0)
        abort();
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    stream->has_worker = true;
}

static void append(struct stream *stream, struct operation operation)
{
    struct operation *copy = malloc(sizeof *copy);
    if (!copy)
        abort();
    *copy = operation;
    copy->next = NULL;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
}

// Expects the lock.
static void wait_for_streams(const struct context *context, bool blocking_only)
{
    for (struct object *object = sim_objects; object; object = object->next) {
        const struct stream *stream = (struct stream *)object;
        if (object->kind != STREAM || object->context != context ||
            (blocking_only && (stream == context->legacy_stream || stream->flags)))
            continue;
        while (stream->first)
            pthread_cond_wait(&sim_changed, &sim_lock);
    }
}

void sim_wait_for_context(const struct context *context)
{
    wait_for_streams(context, false);
}

int sim_enqueue(struct stream *stream, struct operation operation)
{
    REQUIRE(stream, INVALID_HANDLE);
    if (!operation.run && !sim_active_captures)
        return SUCCESS;
    LOCKED();
    PASS_ON(sim_check_legacy_stream_use(stream));
    REQUIRE(!stream->is_capture_ruined, CAPTURE_INVALIDATED);
    if (stream->capture && operation.callback) {
        stream->is_capture_ruined = true;
        return CAPTURE_UNSUPPORTED;
    }
    if (stream->capture && operation.type != NODE_EMPTY)
        sim_capture(stream, operation);
    if (stream->capture || !operation.run)
        return SUCCESS;
    // The legacy stream follows the blocking ones. Here the host waits for them, not the device.
    if (stream == stream->object.context->legacy_stream)
        wait_for_streams(stream->object.context, true);
    operation.stream = stream;
    append(stream, operation);
    if (!stream->has_worker)
        start_worker(stream);
    return SUCCESS;
}

bool sim_is_idle(const struct stream *stream)
{
    LOCKED();
    return !stream->first && !stream->capture &&
           (stream != stream->object.context->legacy_stream || !sim_active_captures);
}

static int check_stream(struct stream *stream, bool waits)
{
    REQUIRE(stream, INVALID_HANDLE);
    LOCKED();
    stream->is_capture_ruined |= stream->capture != NULL;
    REQUIRE(!stream->capture, CAPTURE_UNSUPPORTED);
    PASS_ON(sim_check_legacy_stream_use(stream));
    while (waits && stream->first)
        pthread_cond_wait(&sim_changed, &sim_lock);
    return stream->first ? NOT_READY : stream->object.context->sticky_error;
}

int sim_wait_for_stream(struct stream *stream)
{
    return check_stream(stream, true);
}

int cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(cuStreamCreate, NEEDS_CONTEXT);
    REQUIRE(stream && flags <= STREAM_NON_BLOCKING, INVALID_VALUE);
    LOCKED();
    *stream = sim_create(STREAM, sizeof **stream, sim_current_context());
    (*stream)->flags = flags;
    return SUCCESS;
}

int cuStreamDestroy_v2(CUstream stream)
{
    ENTER(cuStreamDestroy_v2, NEEDS_INIT);
    REQUIRE(sim_is(stream, STREAM), INVALID_HANDLE);
    stream->object.kind = DEAD;
    return SUCCESS;
}

int cuStreamQuery(CUstream stream)
{
    ENTER(cuStreamQuery, NEEDS_CONTEXT);
    return check_stream(sim_stream(stream, false), false);
}

int cuStreamSynchronize(CUstream stream)
{
    ENTER(cuStreamSynchronize, NEEDS_CONTEXT);
    return check_stream(sim_stream(stream, false), true);
}

int cuCtxSynchronize(void)
{
    ENTER(cuCtxSynchronize, NEEDS_CONTEXT);
    LOCKED();
    PASS_ON(sim_check_unsafe_call());
    wait_for_streams(sim_current_context(), false);
    return sim_current_context()->sticky_error;
}

static void run_callback(const struct operation *operation)
{
    sim_is_in_callback = true;
    if (operation->host)
        operation->host(operation->target);
    else
        operation->callback((CUstream)operation->source,
                            operation->stream->object.context->sticky_error, operation->target);
    sim_is_in_callback = false;
}

int cuStreamAddCallback(CUstream stream, stream_callback *callback, void *data, unsigned flags)
{
    ENTER(cuStreamAddCallback, NEEDS_CONTEXT);
    REQUIRE(callback && flags == 0, INVALID_VALUE);
    return sim_enqueue(sim_stream(stream, false),
                       (struct operation){run_callback, .callback = callback, .target = data,
                                          .source = stream, .runs_after_error = true});
}

int cuLaunchHostFunc(CUstream stream, host_function *function, void *data)
{
    ENTER(cuLaunchHostFunc, NEEDS_CONTEXT);
    REQUIRE(function, INVALID_VALUE);
    return sim_enqueue(
        sim_stream(stream, false),
        (struct operation){run_callback, .host = function, .target = data, .type = NODE_HOST});
}

int cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    ENTER(cuStreamGetCtx, NEEDS_CONTEXT);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    *context = stream->object.context;
    return SUCCESS;
}

int cuStreamGetCtx_v2(CUstream handle, CUcontext *context, CUcontext *green)
{
    ENTER(cuStreamGetCtx_v2, NEEDS_CONTEXT);
    PASS_ON(cuStreamGetCtx(handle, context));
    *green = (*context)->primary ? *context : NULL;
    *context = (*context)->primary ?: *context;
    return SUCCESS;
}

int cuStreamGetGreenCtx(CUstream handle, CUcontext *green)
{
    ENTER(cuStreamGetGreenCtx, NEEDS_CONTEXT);
    return cuStreamGetCtx_v2(handle, &(CUcontext){0}, green);
}

int cuStreamGetId(CUstream handle, uint64_t *id)
{
    ENTER(cuStreamGetId, NEEDS_CONTEXT);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    LOCKED();
    stream->is_capture_ruined |= stream->capture != NULL;
    *id = stream->object.id;
    return stream->capture ? CAPTURE_UNSUPPORTED : SUCCESS;
}
