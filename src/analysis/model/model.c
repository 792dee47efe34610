#include "analysis/model/model.h"

#define CONTEXT_EFFECTS                                                                            \
    (EFFECT_BIT(RETAINS_CONTEXT) | EFFECT_BIT(CREATES_CONTEXT) | EFFECT_BIT(SETS_CONTEXT) |        \
     EFFECT_BIT(PUSHES_CONTEXT) | EFFECT_BIT(POPS_CONTEXT))
#define CODE_EFFECTS                                                                               \
    (EFFECT_BIT(LOADS_CODE) | EFFECT_BIT(MANAGES_CODE) | EFFECT_BIT(FINDS_FUNCTION))
#define MEMORY_EFFECTS (EFFECT_BIT(ALLOCATES) | EFFECT_BIT(FREES))

// A kernel's first launch loads it, unless its module was loaded whole.
static enum cause cause_of_launch(struct work_group *group, const struct event *call)
{
    bool is_first = !group->was_launched;
    group->was_launched = true;
    if (call->flags & BLOCKS)
        return CAUSE_BLOCKING;
    return is_first && event_ns(call) >= PAUSE_NS ? CAUSE_LOADING : CAUSE_LAUNCHING;
}

// A unified address does not say which side it is on, but the timed copies of its group do. An
// asynchronous copy with pageable memory blocks all the same. Returns whether it waits for its
// stream.
static bool resolve_copy(struct activity *copy, const struct timings *timed, struct event *call)
{
    copy->is_pageable = 2 * timed->pageable > timed->count;
    copy->flags |= (2 * timed->uploads > timed->count ? GOES_TO_DEVICE : 0) |
                   (2 * timed->downloads > timed->count ? GOES_TO_HOST : 0);
    bool waits = (copy->flags & GOES_TO_HOST) && (copy->is_pageable || (call->flags & BLOCKS));
    call->flags |= waits || is_pageable_transfer(copy) ? BLOCKS : 0;
    return waits;
}

static void find_gap(struct model *model, const struct host_thread *thread,
                     const struct event *call, struct activity *work)
{
    uint64_t start_ns = call->flags & BLOCKS ? call->time_ns : call->end_ns;
    if (work->timing)
        start_ns = min_u64(start_ns, work->timing->start_ns);
    uint64_t idle_from_ns = queues_device_until(&model->queues, work->device) ?: start_ns;
    work->due_ns =
        idle_from_ns < NOT_KNOWN_NS ? max_u64(call->time_ns, idle_from_ns) : call->time_ns;
    if (idle_from_ns >= start_ns)
        return;
    work->gap = host_split(thread, idle_from_ns, start_ns);
    causes_add(&model->markers.idle, &work->gap);
    work->host_gap_ns =
        device_guess_idle(&model->devices[work->device], thread, idle_from_ns, start_ns);
    if (!model->samples.count)
        return;
    samples_judge_gap(model_sample_context(model), call->tid, idle_from_ns, start_ns,
                      work->sighting ? sites_sighting(&model->sites, work->sighting)->site : 0,
                      &model->verdicts);
    work->verdicts = model->verdicts.count ? &model->verdicts : NULL;
}

// A group's mean knows of timings that are yet to come, so it is better than a site's first.
static double untimed_ns(const struct model *model, const struct activity *work,
                         const struct timings *of_group)
{
    const struct sites *sites = &model->sites;
    const struct readings *own =
        work->sighting ? &sites_site(sites, sites_sighting(sites, work->sighting)->site)->timed
                       : NULL;
    return own && own->count > 1 ? (double)own->sum_ns / (double)own->count
                                 : estimate_mean_ns(model->catalog, work->event->group, of_group);
}

static void take_work(struct model *model, struct host_thread *thread, struct stream *stream,
                      struct activity *work)
{
    struct event call = *work->event;
    struct timings timed = estimate_timings(model->catalog, call.group);
    // A fill that is not asynchronous still returns at once, unless it is of pinned memory.
    call.flags &= call.effect == API_ENQUEUES_FILL ? ~BLOCKS : ~0;
    bool waits = call.effect == API_ENQUEUES_COPY && resolve_copy(work, &timed, &call);
    if (call.effect == API_ENQUEUES_KERNEL) {
        const struct total *row = catalog_group_row(model->catalog, call.group);
        work->name = row->name;
        work->matrix_kernel = (uint8_t)row->matrix_kernel;
    }
    enum cause cause = cause_of_launch(catalog_group(model->catalog, call.group), &call);
    host_remember(thread, &call, cause);
    struct device *device = &model->devices[work->device];
    bool is_any_timed = model->catalog->timed_operations || model->catalog->carried.each.size;
    if (!work->timing && is_any_timed)
        device_take_untimed_launch(device, call.end_ns);
    find_gap(model, thread, &call, work);
    samples_take_launch(&model->samples, call.tid);
    markers_take_launch(&model->markers, &model->queues, stream, &call, thread->launches++);

    uint64_t start_ns;
    if (work->timing) {
        start_ns = work->timing->start_ns;
        work->work_ns = work->timing->end_ns - start_ns;
        work->host_gap_ns += device_take_launch(device, thread, call.time_ns,
                                                stream->follows_wait ? CAUSE_OTHER_STREAM : cause);
        queues_add_timed(&model->queues, stream, &call, work->timing);
    } else {
        work->work_ns = totals_whole(untimed_ns(model, work, &timed));
        start_ns = queues_add_untimed(&model->queues, stream, &call,
                                      is_any_timed ? work->work_ns : NOT_KNOWN_NS, timed.count);
        if (is_any_timed && stream->until_ns < NOT_KNOWN_NS)
            device_guess_busy(device, start_ns, stream->until_ns);
    }
    work->start_ns = start_ns;
    work->is_alone = !queues_share_device(&model->queues, stream, start_ns, work->work_ns);
    if (waits)
        queues_drain(&model->queues, stream, &call);
    model->first_launch_ns = model->first_launch_ns ?: call.time_ns;
}

static enum cause cause_of_call(const struct event *call)
{
    if (effect_is_among(call->effect, MEMORY_EFFECTS))
        return CAUSE_ALLOCATION;
    if (effect_is_among(call->effect, CODE_EFFECTS))
        return CAUSE_LOADING;
    bool blocks = effect_is_among(call->effect, WAIT_EFFECTS) || event_ns(call) >= PAUSE_NS ||
                  (call->flags & WAS_NOT_READY);
    return blocks ? CAUSE_BLOCKING : CAUSE_ELSEWHERE;
}

static void take_other_call(struct model *model, struct host_thread *thread, struct stream *stream,
                            struct activity *activity)
{
    const struct event *call = activity->event;
    enum cause cause = cause_of_call(call);
    if (cause != CAUSE_ELSEWHERE)
        host_remember(thread, call, cause);
    if (event_has_effect(call, CONTEXT_EFFECTS))
        host_take_context(&model->host, thread, call);
    else if (event_has_effect(call, ~0U))
        queues_take_call(&model->queues, stream, call, activity->timing, activity->device);
    model->markers.loads += call->effect == API_LOADS_CODE;
    uint64_t until_ns = queues_device_until(&model->queues, activity->device);
    activity->due_ns = until_ns < NOT_KNOWN_NS
                           ? max_u64(call->time_ns, min_u64(until_ns, call->end_ns))
                           : call->time_ns;
}

static void take_call(struct model *model, struct activity *activity)
{
    const struct event *call = activity->event;
    struct host_thread *thread = host_thread(&model->host, call->tid);
    const struct total *row = call->flags & HAS_FAILED
                                  ? catalog_row(model->catalog, TABLE_ERRORS, call->error_row)
                                  : catalog_row(model->catalog, TABLE_CALLS, call->row);
    struct stream *stream = NULL;
    if (call->effect &&
        !effect_is_among(call->effect, CONTEXT_EFFECTS | CODE_EFFECTS | MEMORY_EFFECTS))
        stream = queues_stream(&model->queues, call->stream, thread->device);
    // A cut or a later segment may begin with any amount of work in its queue.
    if (UNLIKELY(stream && !model->last_call_ns) &&
        model->process->recorded_from_ns > model->process->start_ns)
        stream->unbounded_since_ns = model->process->recorded_from_ns;
    if (activity->timing && stream) {
        host_learn_device(&model->host, thread, activity->timing->device);
        if (UNLIKELY(stream->device != activity->timing->device))
            stream = queues_move(&model->queues, stream, activity->timing->device);
    }
    activity->name = row->name;
    activity->detail = row->detail;
    activity->stream = stream;
    activity->device =
        stream && call->effect != API_CREATES_STREAM ? stream->device : thread->device;
    if (call->effect == API_WAITS_FOR_CONTEXT)
        activity->device = host_device_of(&model->host, thread, call->handle);
    activity->range = host_range(&model->host, thread);
    activity->pause_ns =
        thread->last_end_ns ? call->time_ns - min_u64(thread->last_end_ns, call->time_ns) : 0;
    activity->flags = call->flags;
    activity->sighting =
        sites_take(&model->sites, model->catalog, &thread->context, call, activity->timing);
    activity->last_sighting = thread->sighting;
    thread->sighting = activity->sighting ?: thread->sighting;
    if (stream && event_has_effect(call, WORK_EFFECTS))
        take_work(model, thread, stream, activity);
    else
        take_other_call(model, thread, stream, activity);
    if (call->effect && !effect_is_among(call->effect, CONTEXT_EFFECTS))
        thread->last_end_ns = call->end_ns;
    if (event_has_effect(call, WORK_EFFECTS | WAIT_EFFECTS))
        model->last_call_ns = max_u64(model->last_call_ns, call->end_ns);
}

static void take_callback(struct model *model, struct activity *activity)
{
    const struct event *callback = activity->event;
    struct stream *stream =
        queues_stream(&model->queues, callback->stream, model->host.usual_device);
    activity->name = catalog_row(model->catalog, TABLE_CALLBACKS, callback->row)->name;
    activity->device = stream->device;
    activity->due_ns = callback->end_ns;
    queues_hold(&model->queues, stream, callback->end_ns);
    for (uint64_t left = model->queues.devices_in_use; left; left &= left - 1)
        device_take_callback(&model->devices[__builtin_ctzll(left)], callback);
}

static void take_range(struct model *model, const struct event *edge)
{
    const struct host_thread *thread = host_thread(&model->host, edge->tid);
    uint64_t idle_from_ns = queues_device_until(&model->queues, thread->device) ?: edge->time_ns;
    struct causes idle = {{0}};
    if (edge->kind == EVENT_OF_RANGE_START)
        idle = host_split(thread, idle_from_ns, edge->time_ns);
    host_take_range(&model->host, edge);
    markers_take_range(&model->markers, &model->queues, edge,
                       catalog_row(model->catalog, TABLE_RANGES, edge->row)->name, &idle,
                       thread->device);
}

void model_end_blind_time(struct model *model, uint64_t time_ns)
{
    if (!model->stopped_ns)
        return;
    for (size_t i = 0; i < MAX_DEVICES; i++)
        device_take_blind_time(&model->devices[i], model->stopped_ns, time_ns);
    phases_add_unrecorded(&model->phases, model->stopped_ns, time_ns);
    model->stopped_ns = 0;
}

static void take_edge_of_recording(struct model *model, const struct event *edge)
{
    // Recording may have been off from the start, which no note says.
    if (edge->kind == EVENT_OF_START && !model->stopped_ns && !model->first_launch_ns) {
        model->stopped_ns = model->process->recorded_from_ns;
        model->starts_midway = true;
    }
    model_end_blind_time(model, edge->time_ns);
    model->stopped_ns = edge->kind == EVENT_OF_STOP ? edge->time_ns : 0;
    queues_forget(&model->queues);
    markers_interrupt(&model->markers);
}

// A segment begins each open range again. False for such a start, and for an end without one.
static bool toggles_range(struct model *model, const struct event *edge)
{
    bool starts = edge->kind == EVENT_OF_RANGE_START;
    if ((map_get(&model->open_ranges, edge->range_key) != 0) == starts)
        return false;
    if (starts)
        must_put(&model->open_ranges, edge->range_key, 1);
    else
        map_remove(&model->open_ranges, edge->range_key);
    return true;
}

bool model_take(struct model *model, struct activity *activity)
{
    const struct event *event = activity->event;
    struct device *device = &model->devices[event->device];
    switch (event->kind) {
    case EVENT_OF_CALL:
        take_call(model, activity);
        break;
    case EVENT_OF_TIMING:
        if (effect_is_among(event->effect, WORK_EFFECTS))
            device_take_launch(device, host_thread(&model->host, event->tid), event->time_ns,
                               CAUSE_LAUNCHING);
        break;
    case EVENT_OF_WORK:
        if (effect_is_among(event->effect, WORK_EFFECTS))
            device_take_work(device, event);
        break;
    case EVENT_OF_GAP:
        // One that began in an earlier segment says nothing of the calls before this one's.
        device_take_gap(device, max_u64(event->time_ns, model->process->recorded_from_ns),
                        event->end_ns);
        break;
    case EVENT_OF_CALLBACK:
        take_callback(model, activity);
        break;
    case EVENT_OF_SAMPLE:
        samples_take(model_sample_context(model), model->catalog, event);
        break;
    case EVENT_OF_RANGE_START:
    case EVENT_OF_RANGE_END:
        if (!toggles_range(model, event))
            return false;
        take_range(model, event);
        break;
    default:
        take_edge_of_recording(model, event);
    }
    return true;
}
