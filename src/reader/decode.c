#include "reader/decode.h"

#include "format/memory_schema.h"
#include "reader/directions.h"

#include <stdio.h>
#include <strings.h>

enum failure {
    FAILURE_OF_NOTE,
    FAILURE_TOLERATED, // It is listed, and is no finding.
    FAILURE_EXPECTED   // It is not worth listing either.
};

bool is_device_fault(const char *result)
{
    for (size_t i = 0; i < api_device_fault_type->count; i++)
        if (strcmp(result, api_device_fault_type->values[i].name) == 0)
            return true;
    return false;
}

// The runtime calls on purpose before the driver has started and after it has stopped, and asks for
// a context before it has one. A fault is reported by whichever call comes next.
static enum failure judge_failure(const struct api_function *function, const char *result)
{
    bool is_early = strcmp(result, "CUDA_ERROR_NOT_INITIALIZED") == 0;
    bool is_question = function->may_fail && function != &api_functions[API_cuInit];
    if (strcmp(result, "CUDA_ERROR_DEINITIALIZED") == 0 ||
        (is_question && (is_early || strcmp(result, "CUDA_ERROR_INVALID_CONTEXT") == 0)))
        return FAILURE_EXPECTED;
    return (function->may_fail || is_early) && !is_device_fault(result) ? FAILURE_TOLERATED
                                                                        : FAILURE_OF_NOTE;
}

static void count_errors(struct catalog *catalog, const struct attributes *attributes,
                         struct decoded *decoded)
{
    const struct call_counts *calls = &decoded->calls;
    struct event *event = &decoded->event;
    const char *lost = calls->unrecorded ? "(not recorded)" : "(dropped)";
    struct total *row = totals_row(&catalog->tables[TABLE_ERRORS], attributes->call,
                                   attributes->has_returned ? attributes->result : lost);
    enum failure failure = judge_failure(catalog_function(catalog, event->row), row->detail);
    uint64_t expected = failure == FAILURE_EXPECTED ? calls->errors : 0;
    row->count += calls->errors;
    row->expected += expected;
    catalog_row(catalog, TABLE_CALLS, event->row)->expected += expected;
    catalog->all_calls.expected += expected;
    event->error_row = totals_position(&catalog->tables[TABLE_ERRORS], row);
    event->flags |= HAS_FAILED | (failure ? IS_TOLERATED : 0);
}

static ALWAYS_INLINE void count_launches(struct catalog *catalog, const struct decoded *decoded,
                                         uint64_t bytes)
{
    const struct call_counts *calls = &decoded->calls;
    struct total *row = catalog_group_row(catalog, decoded->event.group);
    uint64_t successes = calls->count - calls->errors,
             unrecorded = min_u64(calls->unrecorded, successes);
    row->host_ns += calls->host_ns;
    row->dropped += min_u64(calls->dropped, successes);
    row->count += successes;
    row->bytes += bytes;
    row->unrecorded += unrecorded;
    // Device time is that of the recorded part alone.
    catalog_group(catalog, decoded->event.group)->count += successes - unrecorded;
    catalog->operations += successes - unrecorded;
}

// Work that was captured into a graph did not run, so it is counted apart.
static void count_work(struct catalog *catalog, const struct attributes *attributes,
                       struct decoded *decoded)
{
    const struct call_counts *calls = &decoded->calls;
    struct event *event = &decoded->event;
    struct work_identity identity = work_identify(event->effect, attributes->kernel, attributes);
    if (attributes->is_captured) {
        struct total *row = catalog_work_row(catalog, identity);
        row->host_ns += calls->host_ns;
        row->dropped += min_u64(calls->dropped, calls->count - calls->errors);
        row->captured += calls->count - calls->errors;
        return;
    }
    event->group = catalog_group_for(catalog, identity);
    if (event->effect == API_ENQUEUES_GRAPH) {
        struct work_group *group = catalog_group(catalog, event->group);
        group->graph = (uint32_t)map_get(&catalog->graphs.numbers, attributes->graph);
        group->obstacle = attributes->obstacle ?: group->obstacle;
        group->unrecorded += min_u64(calls->unrecorded, calls->count - calls->errors);
    }
    event->flags &= ~(HAS_FAILED | IS_TOLERATED);
    event->flags |= catalog_group_row(catalog, event->group)->is_collective ? IS_COLLECTIVE : 0;
    count_launches(catalog, decoded, attributes->bytes);
}

static void count_calls(struct catalog *catalog, const struct attributes *attributes,
                        struct decoded *decoded)
{
    const struct call_counts *calls = &decoded->calls;
    struct event *event = &decoded->event;
    struct total *row = totals_row(&catalog->tables[TABLE_CALLS], attributes->call, "");
    total_count_calls(&catalog->all_calls, calls);
    total_count_calls(row, calls);
    event->row = totals_position(&catalog->tables[TABLE_CALLS], row);
    const struct api_function *function = catalog_function(catalog, event->row);
    event->effect = function->effect;
    event->flags = (function->blocks ? BLOCKS : 0) | (calls->unfinished ? IS_UNFINISHED : 0);
    if (UNLIKELY(calls->errors))
        count_errors(catalog, attributes, decoded);
    if (effect_is_among(event->effect, WORK_EFFECTS) && calls->count > calls->errors &&
        !calls->unfinished)
        count_work(catalog, attributes, decoded);
    if (attributes->is_captured)
        event->effect = API_NO_EFFECT;
}

static unsigned flags_of_direction(const char *direction)
{
    if (strlen(direction) != strlen("HtoD") || (direction[0] == 'H') == (direction[3] == 'H'))
        return 0;
    return direction[0] == 'H' ? GOES_TO_DEVICE : GOES_TO_HOST;
}

// For arguments whose keys are too common among other calls to look for in all.
static void read_rare_arguments(struct event *event, struct item call)
{
    for (struct trace_arg arg; item_next_arg(&call, &arg);) {
        if (strcasecmp(arg.key, "flags") == 0 && arg.type == ARG_LABEL &&
            strstr(arg.text, "NON_BLOCKING"))
            event->flags |= IS_NON_BLOCKING;
        else if (strcmp(arg.key, "name") == 0)
            event->name_hash = hash_text(arg.text, arg.length);
    }
}

static void describe_call(struct event *event, const struct item *call,
                          const struct attributes *attributes)
{
    event->stream = attributes->stream_key;
    event->stack = (uint32_t)attributes->stack_id;
    event->tid = call->track->tid;
    event->device = attributes->device % MAX_DEVICES;
    event->handle = attributes->handle;
    if (event->effect == API_ENQUEUES_KERNEL) {
        event->blocks = attributes->blocks;
    } else if (event->effect == API_ENQUEUES_COPY || event->effect == API_ENQUEUES_FILL) {
        event->bytes = attributes->bytes;
        event->flags |= flags_of_direction(attributes->direction);
    } else if (event->effect == API_CREATES_STREAM || event->effect == API_FINDS_FUNCTION) {
        read_rare_arguments(event, *call);
    } else if (attributes->has_returned && !attributes->is_success && !attributes->is_error) {
        event->flags |= WAS_NOT_READY;
    }
}

static void note_time_of_call(const struct catalog *catalog, const struct event *call)
{
    struct total *row = catalog_row(catalog, TABLE_CALLS, call->row);
    if (row->last_ns <= catalog->last_launch_ns)
        row->last_before_launch_ns = row->last_ns;
    row->last_ns = max_u64(row->last_ns, call->time_ns);
}

static ALWAYS_INLINE void decode_call(struct catalog *catalog, struct known_calls *known_calls,
                                      const struct item *call, struct decoded *decoded)
{
    struct event *event = &decoded->event;
    struct known_call *known = known_call_place(known_calls, call);
    uint64_t context = known_call_context(known_calls, call);
    decoded->calls = (struct call_counts){1, .host_ns = call->duration_ns};
    if (LIKELY(known && known_call_is(known, context, call))) {
        *event = known->event;
        total_count_calls(&catalog->all_calls, &decoded->calls);
        total_count_calls(catalog_row(catalog, TABLE_CALLS, event->row), &decoded->calls);
        if (effect_is_among(event->effect, WORK_EFFECTS))
            count_launches(catalog, decoded, known->bytes);
    } else {
        struct attributes attributes = item_attributes(call);
        decoded->calls.errors = attributes.is_error;
        decoded->calls.unfinished = !attributes.has_returned;
        *event = (struct event){.kind = EVENT_OF_CALL};
        count_calls(catalog, &attributes, decoded);
        describe_call(event, call, &attributes);
        if (known && attributes.has_returned && !attributes.is_error && !attributes.is_captured) {
            known_call_set(known, context, call);
            known->event = *event;
            known->bytes = attributes.bytes;
        }
    }
    event->time_ns = call->start_ns;
    event->end_ns = call->start_ns + call->duration_ns;
    note_time_of_call(catalog, event);
    if (event_has_effect(event, WORK_EFFECTS))
        catalog->last_launch_ns = max_u64(catalog->last_launch_ns, call->start_ns);
}

static void decode_work(struct catalog *catalog, const struct item *item, struct event *work)
{
    struct attributes attributes = item_attributes(item);
    *work =
        (struct event){item->start_ns,
                       item->start_ns + item->duration_ns,
                       attributes.stream_id,
                       .call_ns = item->start_ns - min_u64(attributes.queued_ns, item->start_ns),
                       .tid = (int)attributes.tid,
                       .kind = EVENT_OF_WORK,
                       .effect = (uint8_t)effect_of_category(item->category),
                       .device = attributes.device % MAX_DEVICES};
    if (!work->effect) {
        // A stream's own gaps say nothing of the device.
        bool is_of_device = strncmp(item->track->name, "GPU", strlen("GPU")) == 0;
        work->kind = strcmp(item->category, CATEGORY_GAP) == 0 && is_of_device ? EVENT_OF_GAP
                                                                               : EVENT_OF_NOTHING;
    }
    if (!effect_is_among(work->effect, WORK_EFFECTS))
        return;
    work->group = catalog_group_for(catalog, work_identify(work->effect, item->name, &attributes));
    struct work_group *group = catalog_group(catalog, work->group);
    struct total *row = catalog_group_row(catalog, work->group);
    struct timings timed = timings_of(item->duration_ns, attributes.is_exact,
                                      attributes.is_pageable, attributes.true_direction);
    timings_add(&group->timed, &timed);
    row->directions |= direction_bit(attributes.true_direction);
    totals_add_sample(&catalog->tables[group->table], row, item->duration_ns);
    // A node has no call of its own, and its graph's slice already stands for it.
    if (attributes.is_in_graph)
        work->kind = EVENT_OF_NODE;
    if (attributes.is_in_graph && group->is_outlined) {
        graphs_take_timing(&catalog->graphs, work->group, (uint32_t)attributes.stack_id,
                           item->duration_ns);
    } else if (attributes.is_in_graph) {
        row->in_graphs++;
        group->count++;
        group->nodes++;
    } else {
        catalog->timed_operations++;
        catalog->measured_ns += item->duration_ns;
    }
}

static void decode_span(struct catalog *catalog, const struct item *item, struct event *event)
{
    bool is_callback = item->kind == ITEM_CALLBACK, has_ended = item->kind != ITEM_RANGE_BEGINS;
    struct totals *table = &catalog->tables[is_callback ? TABLE_CALLBACKS : TABLE_RANGES];
    struct total *row = totals_row(table, item->name, "");
    if (has_ended)
        total_count_calls(row, &(struct call_counts){1, .host_ns = item->duration_ns});
    if (has_ended && !is_callback)
        totals_add_host_sample(table, row, item->duration_ns);
    uint64_t end_ns = item->start_ns + item->duration_ns;
    *event =
        (struct event){is_callback ? item->start_ns : end_ns,
                       end_ns,
                       is_callback ? item_attributes(item).stream_key : 0,
                       .range_key = hash_integer(item->track->uuid) + item->depth,
                       .row = totals_position(table, row),
                       .tid = item->track->tid,
                       .flags = item->is_unfinished ? IS_UNFINISHED : 0,
                       .kind = is_callback ? EVENT_OF_CALLBACK : EVENT_OF_RANGE_START + has_ended};
}

static void decode_sample(struct catalog *catalog, const struct item *item, struct event *sample)
{
    char name[128] = "";
    *sample = (struct event){item->start_ns, item->start_ns, .kind = EVENT_OF_SAMPLE};
    for (enum sampled_state state = 0; state < SAMPLED_STATE_COUNT; state++)
        sample->state = strcmp(item->name, sampled_state_name(state)) == 0 ? state : sample->state;
    struct item rest = *item;
    for (struct trace_arg arg; item_next_arg(&rest, &arg);) {
        sample->tid = arg.known == IS_THREAD ? (int)arg.value : sample->tid;
        sample->stack = arg.known == IS_STACK_ID ? (uint32_t)arg.value : sample->stack;
        sample->flags |= arg.known == IS_HOLDS_GIL ? HOLDS_GIL : 0;
        if (strcmp(arg.key, KEY_THREAD_NAME) == 0)
            snprintf(name, sizeof name, "%.*s", (int)min_u64(arg.length, sizeof name), arg.text);
    }
    sample->row = totals_position(&catalog->threads, totals_row(&catalog->threads, name, ""));
}

static void count_noted_calls(struct catalog *catalog, const struct item *note,
                              const struct attributes *attributes, struct decoded *decoded)
{
    struct call_counts *calls = &decoded->calls;
    uint64_t count = attributes->count;
    *calls = (struct call_counts){count, min_u64(attributes->errors, count),
                                  .host_ns = attributes->total_ns};
    calls->folded =
        strcmp(note->name, NOTE_FOLDED) == 0 ? count : min_u64(attributes->folded, count);
    calls->dropped = strcmp(note->name, NOTE_DROPPED) == 0
                         ? count
                         : min_u64(attributes->dropped, count - calls->folded);
    calls->unrecorded = count - calls->folded - calls->dropped;
    count_calls(catalog, attributes, decoded);
    note_time_of_call(catalog, &decoded->event);
}

static void add_cost(struct own_cost *cost, struct item note)
{
    for (struct trace_arg arg; item_next_arg(&note, &arg);) {
        for (enum cost_kind kind = 0; kind < COST_KINDS; kind++)
            cost->ns[kind] += strcmp(arg.key, cost_key(kind)) == 0 ? arg.value : 0;
        cost->working_ns += strcmp(arg.key, KEY_WORKING) == 0 ? arg.value : 0;
        cost->is_partial |= strcmp(arg.key, KEY_PARTIAL) == 0;
    }
}

static void decode_note(struct catalog *catalog, const struct item *note, struct decoded *decoded)
{
    struct attributes attributes = item_attributes(note);
    enum api_effect effect = effect_of_category(attributes.category);
    decoded->event.time_ns = decoded->event.end_ns = note->start_ns;
    if (strcmp(note->name, NOTE_STARTED) == 0) {
        decoded->event.kind = EVENT_OF_START;
    } else if (strcmp(note->name, NOTE_STOPPED) == 0) {
        decoded->event.kind = EVENT_OF_STOP;
    } else if (strcmp(note->name, NOTE_DROPPED_EVENTS) == 0) {
        catalog->dropped_events += attributes.count;
    } else if (strcmp(note->name, NOTE_COST) == 0) {
        add_cost(&catalog->cost, *note);
    } else if (strcmp(note->name, NOTE_EARLIER_WORK) == 0 &&
               effect_is_among(effect, WORK_EFFECTS)) {
        struct total *row =
            catalog_work_row(catalog, work_identify(effect, attributes.kernel, &attributes));
        row->earlier_timed += attributes.count;
        row->earlier_ns += attributes.total_ns;
    } else if (strcmp(note->name, NOTE_EARLIER_NODES) == 0 &&
               effect_is_among(effect, WORK_EFFECTS)) {
        catalog_work_row(catalog, work_identify(effect, attributes.kernel, &attributes))
            ->in_graphs += attributes.count;
    } else if (strcmp(note->name, NOTE_GRAPH) == 0 || strcmp(note->name, NOTE_GRAPH_NODES) == 0) {
        graphs_define(catalog, note, &attributes);
    } else if (note_counts_calls(note) && attributes.count) {
        count_noted_calls(catalog, note, &attributes, decoded);
    }
}

void decode(struct catalog *catalog, struct known_calls *known, const struct item *item,
            struct decoded *decoded)
{
    if (LIKELY(item->kind == ITEM_CALL)) {
        decode_call(catalog, known, item, decoded);
        return;
    }
    *decoded = (struct decoded){.event.kind = EVENT_OF_NOTHING};
    if (item->kind == ITEM_WORK) {
        decode_work(catalog, item, &decoded->event);
    } else if (item->kind == ITEM_NOTE) {
        decode_note(catalog, item, decoded);
    } else if (item->kind == ITEM_SAMPLE) {
        decode_sample(catalog, item, &decoded->event);
    } else if (item->kind == ITEM_MEANS) {
        struct timings timings;
        uint64_t key = means_read(item->begin_fields, &timings);
        means_add(&catalog->carried, key, &timings, MAX_CARRIED_GROUPS);
    } else if (item->kind != ITEM_LEDGER && item->kind != ITEM_MARK &&
               item->kind != ITEM_COLLECTIVE) {
        decode_span(catalog, item, &decoded->event);
    }
}
