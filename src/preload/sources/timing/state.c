#include "preload/sources/timing/state.h"

#include "base/memory.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/timing/marks.h"
#include "preload/sources/timing/poller/poller.h"

enum {
    OPERATION_PROBES = 8
};

struct gpu_state gpu = {.lock = PTHREAD_MUTEX_INITIALIZER};

// A child cannot use the contexts of a parent that had any, so it has nothing to time.
void gpu_after_fork(void)
{
    gpu.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gpu.is_shut_down = gpu.streams != NULL;
    gpu.demands = 0;
    poller_forget();
}

void gpu_name_stream(uint64_t handle, name_id name)
{
    gpu_lock();
    if (name)
        map_put(&gpu.stream_names, handle ?: HANDLE_LEGACY, name);
    else
        map_remove(&gpu.stream_names, handle);
    gpu_unlock();
}

void gpu_name_device(int device, name_id name)
{
    gpu_lock();
    if (device >= 0 && device < MAX_DEVICES)
        gpu.devices[device].name = name;
    gpu_unlock();
}

struct context *context_find(uint64_t handle)
{
    for (struct context *context = gpu.contexts; context < gpu.contexts + MAX_CONTEXTS; context++)
        if (context->handle == handle && (handle || (!context->is_being_read && !context->pauses)))
            return context;
    return NULL;
}

static struct context *context_for(const struct stream_identity *identity)
{
    struct context *context = context_find(identity->context);
    // The handle outlives a reset, which an untraced library may have made.
    if (context && context->id != identity->context_id)
        context_forget(context);
    else if (context)
        return context;
    context = identity->device < MAX_DEVICES ? context_find(0) : NULL;
    if (context)
        *context = (struct context){identity->context, identity->context_id, context->generation,
                                    .device = identity->device};
    return context;
}

static uint64_t stream_key(uint64_t handle, uint64_t owner)
{
    if (handle > HANDLE_PER_THREAD)
        return handle;
    uint64_t thread = handle == HANDLE_PER_THREAD ? this_thread.queue->serial : 0;
    return hash_integer(hash_integer(owner) + thread);
}

struct stream *stream_find(uint64_t handle, uint64_t owner)
{
    uint64_t place = map_get(&gpu.stream_places, stream_key(handle, owner));
    return place ? &gpu.streams[place - 1] : NULL;
}

// Its operations keep it in place until they are done.
static void stream_unlist(struct stream *stream)
{
    if (map_get(&gpu.stream_places, stream->key) == stream->tag.position + 1U)
        map_remove(&gpu.stream_places, stream->key);
}

// A destroyed stream keeps its entry, so when the table is full an idle entry is reused.
static struct stream *vacant_stream(void)
{
    if (gpu.stream_count < MAX_STREAMS)
        return &gpu.streams[gpu.stream_count++];
    for (unsigned tried = 0; tried < MAX_STREAMS; tried++) {
        struct stream *stream = &gpu.streams[gpu.next_eviction++ % MAX_STREAMS];
        if (!stream->users) {
            stream_unlist(stream);
            return stream;
        }
    }
    return NULL;
}

static enum stream_kind kind_of_stream(uint64_t handle)
{
    if (handle == HANDLE_LEGACY)
        return STREAM_LEGACY;
    return handle == HANDLE_PER_THREAD ? STREAM_PER_THREAD : STREAM_CREATED;
}

static struct stream *add_stream(const struct stream_identity *identity, struct context *context)
{
    struct stream *stream = vacant_stream();
    if (!stream)
        return NULL;
    uint32_t serial = ++gpu.stream_serial;
    *stream = (struct stream){context,
                              stream_key(identity->handle, identity->owner),
                              identity->owner,
                              {.id = identity->id ?: serial,
                               .serial = serial,
                               .position = (uint16_t)(stream - gpu.streams),
                               .device = (uint8_t)context->device,
                               .kind = (uint8_t)kind_of_stream(identity->handle)},
                              .burst = gpu.burst};
    return map_put(&gpu.stream_places, stream->key, stream->tag.position + 1U) ? stream : NULL;
}

struct stream *stream_for(const struct stream_identity *identity)
{
    if (!gpu.streams)
        gpu.streams = memory_zeroed(MAX_STREAMS * sizeof *gpu.streams);
    if (!gpu.operations)
        gpu.operations = memory_zeroed(MAX_OPERATIONS * sizeof *gpu.operations);
    struct context *context = gpu.streams && gpu.operations ? context_for(identity) : NULL;
    if (!context || context->has_failed)
        return NULL;
    struct stream *stream = stream_find(identity->handle, identity->owner);
    if (!stream || stream->context != context || (identity->id && stream->tag.id != identity->id))
        stream = add_stream(identity, context);
    if (stream) {
        stream->tag.name = (name_id)map_get(&gpu.stream_names, identity->handle);
        stream->tag.device_name = gpu.devices[context->device].name;
    }
    return stream;
}

void stream_hold_queues(struct stream *stream, unsigned count)
{
    if (stream->context)
        stream->context->held_queues += count - stream->held_queues;
    stream->held_queues = count;
}

void context_forget(struct context *context)
{
    context->generation++;
    for (struct stream *stream = gpu.streams; stream < gpu.streams + gpu.stream_count; stream++) {
        if (stream->context != context)
            continue;
        for (; stream->first; stream->first = stream->first->next)
            operation_release(stream->first);
        stream_unlist(stream);
        stream->context = NULL;
    }
    buffer_free(&context->spare_events);
    buffer_free(&context->spare_sides);
    atomic_store(&context->is_off_limits, true);
    context->handle = 0;
    context->pending = 0;
}

struct operation *operation_take(struct stream *stream)
{
    for (int probe = 0; probe < OPERATION_PROBES; probe++) {
        uint64_t number = ++gpu.operation_count;
        struct operation *operation = &gpu.operations[number % MAX_OPERATIONS];
        if (operation->is_in_use)
            continue;
        *operation = (struct operation){number,
                                        .is_in_use = true,
                                        .burst = gpu.burst,
                                        .generation = stream->context->generation,
                                        .stream = stream,
                                        .work.stream = stream->tag};
        stream->users++;
        stream->newest_operation = number;
        return operation;
    }
    return NULL;
}

struct operation *operation_numbered(uint64_t number)
{
    struct operation *operation = number ? &gpu.operations[number % MAX_OPERATIONS] : NULL;
    return operation && operation->number == number ? operation : NULL;
}

static void stream_rest(struct stream *stream)
{
    stream_hold_queues(stream, 0);
    if (stream->context && stream->side.handle)
        buffer_append(&stream->context->spare_sides, &stream->side, sizeof stream->side);
    stream->side = (struct side_stream){0};
}

void operation_release(struct operation *operation)
{
    struct context *context = operation->stream->context;
    if (context && context->generation == operation->generation) {
        const uint64_t events[] = {operation->start_event, operation->end_event};
        for (size_t i = 0; i < COUNT_OF(events); i++)
            if (events[i])
                buffer_append(&context->spare_events, &events[i], sizeof *events);
    }
    marks_release(operation->marks);
    if (--operation->stream->users == 0)
        stream_rest(operation->stream);
    operation->is_in_use = false;
}

void operation_abandon(struct operation *operation, bool did_run)
{
    gpu_lock();
    operation->stream->has_missed |= did_run;
    operation_release(operation);
    gpu_unlock();
}
