#include "analysis/hang/unfinished.h"

enum {
    // A driver lets about a thousand operations wait in a stream, and then blocks the launch.
    HISTORY = 4096,
    MOST_REMEMBERED = 1 << 20,
    MAX_OVERDUE = 1024
};

struct stream_history {
    uint64_t serial;
    struct buffer operations; // The latest that are not known to have finished, oldest first.
    uint64_t last;            // The number of the newest.
    bool is_awaited;          // By a call in flight.
};

// The oldest timed operation of a stream that the process had seen to be unfinished.
struct overdue {
    uint64_t stream_id, call_ns;
    unsigned device;
    int tid;
    bool has_started;
    const char *name; // NULL once it has finished, or has been placed in a stream.
};

static const char *lasting(const struct model *model, const char *text)
{
    return set_add_text(&model->stacks->texts, text, strlen(text));
}

static struct overdue *overdue_in(const struct unfinished *unfinished, unsigned device,
                                  uint64_t stream_id)
{
    BUFFER_FOR_EACH(struct overdue, overdue, &unfinished->overdue)
        if (overdue->device == device && overdue->stream_id == stream_id)
            return overdue;
    return NULL;
}

void unfinished_take_item(struct unfinished *unfinished, const struct model *model,
                          const struct item *item, const struct decoded *decoded)
{
    const struct event *work = &decoded->event;
    if (work->kind == EVENT_OF_WORK && work->tid) {
        struct overdue *overdue = overdue_in(unfinished, work->device, work->stream);
        if (overdue && overdue->call_ns <= work->call_ns)
            overdue->name = NULL;
    } else if (item->kind == ITEM_NOTE && strcmp(item->name, NOTE_UNFINISHED) == 0) {
        struct attributes note = item_attributes(item);
        struct overdue *overdue = overdue_in(unfinished, note.device % MAX_DEVICES, note.stream_id);
        if (!overdue && unfinished->overdue.size < MAX_OVERDUE * sizeof *overdue)
            overdue = MUST_PUSH(&unfinished->overdue, struct overdue);
        if (overdue)
            *overdue =
                (struct overdue){note.stream_id,
                                 note.time_ns,
                                 note.device % MAX_DEVICES,
                                 (int)note.tid,
                                 note.has_started,
                                 lasting(model, note.kernel[0] ? note.kernel : note.category)};
    }
}

static size_t length_of(const struct stream_history *history)
{
    return BUFFER_COUNT(&history->operations, struct queued_operation);
}

static void keep_last(struct unfinished *unfinished, struct stream_history *history, uint64_t count)
{
    size_t dropped = length_of(history) - min_u64(length_of(history), count);
    unfinished->remembered -= dropped;
    if (dropped)
        buffer_consume(&history->operations, dropped * sizeof(struct queued_operation));
}

static struct stream_history *history_of(struct unfinished *unfinished, const struct stream *stream)
{
    while (BUFFER_COUNT(&unfinished->streams, struct stream_history) <= stream->position)
        MUST_PUSH(&unfinished->streams, struct stream_history);
    struct stream_history *history =
        &BUFFER_ITEMS(&unfinished->streams, struct stream_history)[stream->position];
    if (history->serial != stream->serial) {
        keep_last(unfinished, history, 0);
        *history = (struct stream_history){stream->serial, .operations = history->operations};
    }
    return history;
}

void unfinished_take_call(struct unfinished *unfinished, const struct activity *activity)
{
    const struct event *call = activity->event;
    if (!activity->stream)
        return;
    struct stream_history *history = history_of(unfinished, activity->stream);
    if (call->flags & IS_UNFINISHED) {
        history->is_awaited |= call->effect == API_WAITS_FOR_STREAM ||
                               (call->effect == API_ENQUEUES_COPY && (call->flags & BLOCKS));
        unfinished->awaited_devices |= (uint64_t)(call->effect == API_WAITS_FOR_CONTEXT)
                                       << activity->device;
    } else if (history->last < activity->stream->queued) {
        if (length_of(history) >= 2 * HISTORY || unfinished->remembered >= MOST_REMEMBERED)
            keep_last(unfinished, history, length_of(history) / 2);
        history->last = activity->stream->queued;
        unfinished->remembered++;
        *MUST_PUSH(&history->operations, struct queued_operation) = (struct queued_operation){
            call->time_ns,
            call->end_ns,
            activity->name,
            call->tid,
            effect_is_among(call->effect, WORK_EFFECTS) ? call->group : NO_GROUP,
            call->stack,
            activity->sighting};
    }
}

static int compare_starts(const void *a, const void *b)
{
    const struct queued_operation *first = a, *second = b;
    return compare_u64(first->start_ns, second->start_ns);
}

void unfinished_list(struct unfinished *unfinished, const struct model *model, unsigned device,
                     struct buffer *operations)
{
    for (int takes_any = 0; takes_any < 2 && !operations->size; takes_any++) {
        for (size_t i = 0; i < queues_count(&model->queues); i++) {
            const struct stream *stream = queues_at(&model->queues, i);
            const struct stream_history *history = history_of(unfinished, stream);
            uint64_t number = history->last - length_of(history),
                     awaited_ns = model->queues.devices[stream->device].finished_until_ns;
            BUFFER_FOR_EACH(const struct queued_operation, operation, &history->operations)
                if (++number > stream->finished && operation->end_ns > awaited_ns &&
                    operation->group != NO_GROUP && (takes_any || stream->device == device))
                    *MUST_PUSH(operations, struct queued_operation) = *operation;
        }
    }
    BUFFER_SORT(operations, struct queued_operation, compare_starts);
}

static struct unfinished_graph open_up(const struct model *model, uint32_t group)
{
    const struct graph *graph = group == NO_GROUP ? NULL : catalog_graph_of(model->catalog, group);
    struct buffer held = graphs_nodes_of(&model->catalog->graphs, graph);
    struct unfinished_graph result = {.stack = graph ? stacks_resolve(model->stacks, graph->stack)
                                                     : NULL};
    for (int collectives = 1; collectives >= 0; collectives--) {
        BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held) {
            const struct total *row = catalog_group_row(model->catalog, nodes->group);
            if (!row->is_collective == !collectives && result.count++ < NODES_SHOWN)
                result.nodes[result.count - 1] = (struct unfinished_nodes){
                    lasting(model, row->name), stacks_resolve(model->stacks, nodes->stack),
                    nodes->count};
        }
    }
    return result;
}

// The position of the operation that is known to be unfinished, plus one. Zero if there is none.
static size_t place_overdue(struct unfinished *unfinished, const struct stream_history *history,
                            size_t first, struct unfinished_stream *result)
{
    const struct queued_operation *all =
        BUFFER_ITEMS(&history->operations, struct queued_operation);
    size_t found = 0;
    BUFFER_FOR_EACH(struct overdue, overdue, &unfinished->overdue) {
        for (size_t i = 0; overdue->name && i < length_of(history); i++) {
            if (all[i].tid != overdue->tid || overdue->call_ns < all[i].start_ns ||
                overdue->call_ns > all[i].end_ns)
                continue;
            overdue->name = NULL;
            if (i >= first) {
                found = i + 1;
                result->certainty = overdue->has_started ? SURELY_RUNNING : SURELY_UNFINISHED;
            }
        }
    }
    return found;
}

static struct unfinished_stream conclude(struct unfinished *unfinished, const struct model *model,
                                         const struct stream *stream)
{
    const struct stream_history *history = history_of(unfinished, stream);
    struct unfinished_stream result = {
        stream_handle(stream),
        .certainty = history->is_awaited ? SURELY_UNFINISHED : PERHAPS_FINISHED, stream->device};
    uint64_t left = stream->queued - stream->finished;
    size_t first = length_of(history) - min_u64(length_of(history), left);
    size_t end = place_overdue(unfinished, history, first, &result) ?: length_of(history);
    if (result.certainty == SURELY_RUNNING)
        first = end - 1;
    else
        result.reaches_further_back = left > length_of(history);
    if (first == end)
        return result;
    const struct queued_operation *all =
        BUFFER_ITEMS(&history->operations, struct queued_operation);
    result.count = end - first;
    result.first = all[first];
    result.last = all[end - 1];
    result.first.name = lasting(model, result.first.name);
    result.last.name = lasting(model, result.last.name);
    uint32_t stack = all[first].stack ?: sites_likeliest_stack(&model->sites, all[first].sighting);
    result.stack = stack ? stacks_resolve(model->stacks, stack) : NULL;
    for (size_t i = first; i < end && !result.graph.count; i++)
        result.graph = open_up(model, all[i].group);
    for (size_t i = first; i < end && !result.first_collective; i++)
        result.first_collective = is_collective(all[i].name) ? lasting(model, all[i].name) : NULL;
    if (!result.first_collective && result.graph.count && is_collective(result.graph.nodes->name))
        result.first_collective = result.graph.nodes->name;
    return result;
}

void unfinished_finish(struct unfinished *unfinished, const struct model *model,
                       struct buffer *streams)
{
    for (size_t i = 0; i < queues_count(&model->queues); i++) {
        struct unfinished_stream result = conclude(unfinished, model, queues_at(&model->queues, i));
        if (result.count)
            *MUST_PUSH(streams, struct unfinished_stream) = result;
    }
    // The calls of the rest are in segments that are gone.
    BUFFER_FOR_EACH(const struct overdue, overdue, &unfinished->overdue) {
        struct queued_operation operation = {overdue->call_ns, overdue->call_ns, overdue->name,
                                             overdue->tid, .group = NO_GROUP};
        if (overdue->name &&
            model->queues.devices[overdue->device].finished_until_ns < overdue->call_ns)
            *MUST_PUSH(streams, struct unfinished_stream) = (struct unfinished_stream){
                0,
                operation,
                operation,
                1,
                !overdue->has_started,
                .certainty = overdue->has_started ? SURELY_RUNNING : SURELY_UNFINISHED,
                overdue->device};
    }
    // A wait for a context is stuck on its only unfinished stream.
    unsigned counts[MAX_DEVICES] = {0};
    BUFFER_FOR_EACH(const struct unfinished_stream, stream, streams)
        counts[stream->device]++;
    BUFFER_FOR_EACH(struct unfinished_stream, stream, streams)
        if ((unfinished->awaited_devices >> stream->device & 1) && counts[stream->device] == 1 &&
            stream->certainty == PERHAPS_FINISHED)
            stream->certainty = SURELY_UNFINISHED;

    BUFFER_FOR_EACH(struct stream_history, history, &unfinished->streams)
        buffer_free(&history->operations);
    buffer_free(&unfinished->streams);
    buffer_free(&unfinished->overdue);
    *unfinished = (struct unfinished){0};
}
