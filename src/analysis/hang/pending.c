#include "analysis/hang/pending.h"

#include <stdlib.h>

enum {
    // A driver lets about a thousand operations wait in a stream, and then blocks the launch.
    HISTORY = 4096,
    MAX_STREAMS = 1024,
    MAX_EVENTS = 1 << 20
};

struct stream_history {
    uint64_t handle;
    struct buffer operations; // The latest, as a ring.
    uint64_t count;
    uint64_t finished_until_ns; // Calls that returned by then.
    bool is_awaited;            // By a call in flight.
};

// The latest news of one of the device's streams, about the call that holds a moment.
struct sighting {
    struct moment_of_call {
        uint64_t time_ns;
        int tid;
    } finished, unfinished;
    bool has_started;
    unsigned device;
    const char *name;
};

static uint64_t number_argument(struct call_reader *reader, struct item item, const char *key)
{
    for (struct trace_arg arg; item_next_arg(reader, &item, &arg);)
        if (strcmp(arg.key, key) == 0)
            return arg.value;
    return 0;
}

static struct stream_history *stream_for(struct pending *pending, uint64_t key)
{
    size_t count = BUFFER_COUNT(&pending->streams, struct stream_history);
    if (!map_get(&pending->stream_positions, key)) {
        if (count == MAX_STREAMS)
            return NULL;
        struct stream_history *added = must_push(&pending->streams, sizeof *added);
        added->handle = stream_key_is_per_thread(key) ? STREAM_KEY_PER_THREAD : key;
        must_put(&pending->stream_positions, key, count + 1);
    }
    return &BUFFER_ITEMS(&pending->streams,
                         struct stream_history)[map_get(&pending->stream_positions, key) - 1];
}

static void add_operation(struct pending *pending, uint64_t key, const struct item *call,
                          const char *name)
{
    struct stream_history *stream = stream_for(pending, key);
    if (!stream)
        return;
    if (stream->count < HISTORY)
        must_push(&stream->operations, sizeof(struct queued_operation));
    BUFFER_ITEMS(&stream->operations, struct queued_operation)
    [stream->count++ % HISTORY] = (struct queued_operation){
        call->start_ns, call->start_ns + call->duration_ns, name, call->track->tid};
}

static void finish_until(struct pending *pending, uint64_t key, uint64_t time_ns)
{
    struct stream_history *stream = key ? stream_for(pending, key) : NULL;
    if (stream)
        stream->finished_until_ns = max_u64(stream->finished_until_ns, time_ns);
}

static bool is_one_of(const char *name, const char *first, const char *second)
{
    return strcmp(name, first) == 0 || strcmp(name, second) == 0;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static void take_call(struct pending *pending, struct set *texts, struct call_reader *reader,
                      const struct item *call, const struct outcome *outcome)
{
    const char *name = call->name;
    uint64_t end_ns = call->start_ns + call->duration_ns;
    if (is_one_of(call->category, "launch", "graph_launch") ||
        is_one_of(call->category, "copy", "memset") ||
        is_one_of(name, "cuLaunchHostFunc", "cuStreamAddCallback") ||
        starts_with(name, "cuStreamWaitValue")) {
        const char *what = outcome->kernel[0] ? outcome->kernel : name;
        add_operation(pending, outcome->stream_key, call, set_add_text(texts, what, strlen(what)));
        if (strcmp(name, "cuMemcpyDtoH") == 0)
            finish_until(pending, outcome->stream_key, end_ns);
    } else if (starts_with(name, "cuEventRecord")) {
        uint64_t key = outcome->stream_key, event = number_argument(reader, *call, "hEvent");
        add_operation(pending, key, call, NULL);
        if (pending->event_times.count < MAX_EVENTS) {
            must_put(&pending->event_streams, event, key);
            must_put(&pending->event_times, event, end_ns ?: 1);
        }
    } else if (is_one_of(name, "cuEventSynchronize", "cuEventQuery")) {
        uint64_t event = number_argument(reader, *call, "hEvent");
        if (map_get(&pending->event_times, event) <= call->start_ns)
            finish_until(pending, map_get(&pending->event_streams, event),
                         map_get(&pending->event_times, event));
    } else if (is_one_of(name, "cuStreamSynchronize", "cuStreamQuery")) {
        finish_until(pending, outcome->stream_key, call->start_ns);
    } else if (strcmp(name, "cuCtxSynchronize") == 0) {
        pending->all_finished_until_ns = max_u64(pending->all_finished_until_ns, call->start_ns);
    }
}

static struct sighting *sighting_for(struct pending *pending, const struct outcome *outcome)
{
    uint64_t key = outcome->stream_id << 8 ^ outcome->device;
    size_t count = BUFFER_COUNT(&pending->sightings, struct sighting);
    if (!map_get(&pending->sighting_positions, key)) {
        if (count == MAX_STREAMS)
            return NULL;
        must_push(&pending->sightings, sizeof(struct sighting));
        must_put(&pending->sighting_positions, key, count + 1);
    }
    return &BUFFER_ITEMS(&pending->sightings,
                         struct sighting)[map_get(&pending->sighting_positions, key) - 1];
}

void pending_take(struct pending *pending, struct set *texts, struct call_reader *reader,
                  const struct item *item, const struct outcome *outcome)
{
    bool is_overdue = item->kind == ITEM_NOTE && strcmp(item->name, NOTE_UNFINISHED) == 0;
    if (item->kind == ITEM_CALL && outcome->is_success && !outcome->is_captured)
        take_call(pending, texts, reader, item, outcome);
    bool waits = item->kind == ITEM_CALL && item->is_unfinished &&
                 is_one_of(item->name, "cuStreamSynchronize", "cuMemcpyDtoH");
    struct stream_history *awaited = waits ? stream_for(pending, outcome->stream_key) : NULL;
    if (awaited)
        awaited->is_awaited = true;
    pending->is_context_awaited |= item->kind == ITEM_CALL && item->is_unfinished &&
                                   strcmp(item->name, "cuCtxSynchronize") == 0;
    struct sighting *sighting =
        is_overdue || (item->kind == ITEM_WORK && outcome->tid && !outcome->is_in_graph)
            ? sighting_for(pending, outcome)
            : NULL;
    if (sighting && is_overdue) {
        const char *name = outcome->kernel[0] ? outcome->kernel : outcome->category;
        sighting->unfinished = (struct moment_of_call){outcome->time_ns, (int)outcome->tid};
        sighting->has_started = number_argument(reader, *item, KEY_STARTED);
        sighting->device = (unsigned)outcome->device;
        sighting->name = set_add_text(texts, name, strlen(name));
    } else if (sighting && item->start_ns - outcome->queued_ns > sighting->finished.time_ns) {
        sighting->finished =
            (struct moment_of_call){item->start_ns - outcome->queued_ns, (int)outcome->tid};
    }
}

static bool holds(const struct queued_operation *operation, struct moment_of_call moment)
{
    return operation->tid == moment.tid && operation->start_ns <= moment.time_ns &&
           moment.time_ns <= operation->end_ns + 1;
}

static int compare_ends(const void *a, const void *b)
{
    uint64_t first = ((const struct queued_operation *)a)->end_ns,
             second = ((const struct queued_operation *)b)->end_ns;
    return (first > second) - (first < second);
}

// Returns when the call of the operation that is known to be unfinished ended, or zero.
static uint64_t apply_sightings(struct pending *pending, struct stream_history *stream,
                                struct pending_stream *result)
{
    uint64_t overdue_ns = 0;
    BUFFER_FOR_EACH(struct sighting, sighting, &pending->sightings) {
        BUFFER_FOR_EACH(const struct queued_operation, operation, &stream->operations) {
            if (holds(operation, sighting->finished))
                stream->finished_until_ns = max_u64(stream->finished_until_ns, operation->end_ns);
            if (!sighting->name || !holds(operation, sighting->unfinished))
                continue;
            sighting->name = NULL;
            if (operation->end_ns > stream->finished_until_ns &&
                sighting->finished.time_ns + 1 < sighting->unfinished.time_ns) {
                overdue_ns = operation->end_ns;
                result->certainty = sighting->has_started ? SURELY_RUNNING : SURELY_UNFINISHED;
                result->device = sighting->device;
            }
        }
    }
    return overdue_ns;
}

static struct pending_stream conclude(struct pending *pending, struct stream_history *stream)
{
    struct pending_stream result = {
        stream->handle, .certainty = stream->is_awaited ? SURELY_UNFINISHED : PERHAPS_FINISHED};
    size_t count = BUFFER_COUNT(&stream->operations, struct queued_operation);
    if (!count)
        return result;
    qsort(stream->operations.data, count, sizeof(struct queued_operation), compare_ends);
    stream->finished_until_ns = max_u64(stream->finished_until_ns, pending->all_finished_until_ns);
    uint64_t until_ns = apply_sightings(pending, stream, &result) ?: UINT64_MAX;
    uint64_t after_ns =
        result.certainty == SURELY_RUNNING ? until_ns - 1 : stream->finished_until_ns;
    const struct queued_operation *oldest =
        BUFFER_ITEMS(&stream->operations, struct queued_operation);
    result.reaches_further_back = stream->count > HISTORY && oldest->end_ns > after_ns;
    BUFFER_FOR_EACH(const struct queued_operation, operation, &stream->operations) {
        if (!operation->name || operation->end_ns <= after_ns || operation->end_ns > until_ns)
            continue;
        if (result.count++ == 0)
            result.first = *operation;
        result.last = *operation;
        if (!result.first_collective && is_collective(operation->name))
            result.first_collective = operation->name;
    }
    return result;
}

void pending_finish(struct pending *pending, struct buffer *streams)
{
    BUFFER_FOR_EACH(struct stream_history, stream, &pending->streams) {
        struct pending_stream result = conclude(pending, stream);
        if (result.count)
            *(struct pending_stream *)must_push(streams, sizeof result) = result;
        buffer_free(&stream->operations);
    }
    // Its call is in a segment that is gone.
    BUFFER_FOR_EACH(const struct sighting, sighting, &pending->sightings) {
        struct queued_operation operation = {sighting->unfinished.time_ns,
                                             sighting->unfinished.time_ns, sighting->name,
                                             sighting->unfinished.tid};
        if (sighting->name && sighting->finished.time_ns + 1 < operation.start_ns &&
            pending->all_finished_until_ns < operation.start_ns)
            *(struct pending_stream *)must_push(streams, sizeof(struct pending_stream)) =
                (struct pending_stream){0,
                                        operation,
                                        operation,
                                        1,
                                        !sighting->has_started,
                                        .certainty = sighting->has_started ? SURELY_RUNNING
                                                                           : SURELY_UNFINISHED,
                                        sighting->device};
    }
    struct pending_stream *only = BUFFER_ITEMS(streams, struct pending_stream);
    if (pending->is_context_awaited && streams->size == sizeof *only &&
        only->certainty == PERHAPS_FINISHED)
        only->certainty = SURELY_UNFINISHED;
    buffer_free(&pending->streams);
    buffer_free(&pending->sightings);
    struct map *maps[] = {&pending->stream_positions, &pending->event_streams,
                          &pending->event_times, &pending->sighting_positions};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    *pending = (struct pending){0};
}
