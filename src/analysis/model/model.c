// Takes a process's happenings in order of time, and shows each to whatever has a use for it.
#include "analysis/model/model.h"

static const struct total *row_of(const struct analysis *analysis, enum table table, uint32_t row)
{
    return totals_at(&analysis->part.tables[table], row);
}

static void pass_charge(void *context, const struct idle *idle, const struct charge *charge)
{
    const struct analysis *analysis = context;
    analysis->listener->charge(analysis->listener->context, (unsigned)(idle - analysis->idle),
                               charge);
}

static struct idle *idle_of(struct analysis *analysis, unsigned device)
{
    struct idle *idle = &analysis->idle[device];
    analysis->devices_in_use |= UINT64_C(1) << device;
    idle->listen = analysis->listener && analysis->listener->charge ? pass_charge : NULL;
    idle->context = analysis;
    return idle;
}

// Each thread has a current context, and so a legacy stream, of its own choice.
static struct stream_backlog *stream_of(struct analysis *analysis, const struct host_thread *thread,
                                        const struct happening *call)
{
    uint64_t key =
        call->stream == STREAM_KEY_LEGACY ? call->stream + 8 * thread->device : call->stream;
    return backlog_stream(&analysis->backlog, key, thread->device);
}

static void blame_gap(struct analysis *analysis, unsigned device, const struct host_thread *thread,
                      uint64_t elsewhere_ns)
{
    const struct happening *launch = &thread->launch;
    if (elsewhere_ns && launch->end_ns)
        blame(&analysis->gap_enders[device],
              (struct suspect){
                  launch->role == ROLE_KERNEL ? analysis_group_name(analysis, launch->group)
                                              : row_of(analysis, TABLE_CALLS, launch->row)->name,
                  .stack = launch->stack, .range = host_range(&analysis->host, thread)},
              (struct blame){elsewhere_ns, .count = 1});
}

// A kernel's first launch loads it, unless its module was loaded whole.
static enum cause cause_of_work(struct analysis *analysis, const struct happening *call,
                                bool blocks)
{
    if (blocks)
        return CAUSE_BLOCKING;
    struct work_group *group = work_group_at(&analysis->work, call->group);
    bool is_first = !group->was_played;
    group->was_played = true;
    return is_first && happening_ns(call) >= PAUSE_NS ? CAUSE_LOADING : CAUSE_LAUNCHING;
}

static void play_work(struct analysis *analysis, struct host_thread *thread, struct happening *call,
                      struct scene *scene)
{
    const struct work_group *group = work_group_at(&analysis->work, call->group);
    scene->work_ns = totals_whole(work_mean_ns(group));
    if (call->role == ROLE_COPY) {
        scene->is_pageable = 2 * group->pageable > group->timed;
        call->flags |= (2 * group->uploads > group->timed ? GOES_TO_DEVICE : 0) |
                       (2 * group->downloads > group->timed ? GOES_TO_HOST : 0);
    } else if (call->role == ROLE_KERNEL) {
        scene->name = analysis_group_name(analysis, call->group);
    }
    bool waits =
        (call->flags & GOES_TO_HOST) && (scene->is_pageable || !(call->flags & IS_ASYNCHRONOUS));
    bool blocks = waits || (call->role == ROLE_COPY &&
                            (is_pageable_transfer(scene) || !(call->flags & IS_ASYNCHRONOUS)));
    host_remember(thread, call, cause_of_work(analysis, call, blocks));
    thread->launch = *call;

    struct stream_backlog *stream = stream_of(analysis, thread, call);
    uint64_t start_ns = blocks ? call->time_ns : call->end_ns;
    uint64_t idle_from_ns = backlog_add(&analysis->backlog, stream, start_ns,
                                        analysis->timed_operations ? scene->work_ns : NOT_KNOWN_NS);
    if (waits)
        backlog_wait(&analysis->backlog, stream, call);
    thread->launch_follows_wait = stream->follows_wait;
    stream->follows_wait = false;
    if (idle_from_ns < start_ns) {
        scene->gap = host_split(thread, idle_from_ns, start_ns);
        causes_add(&analysis->steps.idle, &scene->gap);
        blame_gap(analysis, stream->device, thread,
                  idle_take_guess(&analysis->idle[stream->device], thread, idle_from_ns, start_ns));
    }
    const struct buffer *devices = &analysis->process->facts.devices;
    if (stream->device < BUFFER_COUNT(devices, struct device_facts))
        scene->multiprocessors =
            (unsigned)BUFFER_ITEMS(devices, struct device_facts)[stream->device].multiprocessors;
    analysis->first_launch_ns = analysis->first_launch_ns ?: call->time_ns;
    steps_take_launch(&analysis->steps, call);
    ranges_take_launch(&analysis->ranges, &analysis->work, call);
}

static void play_other_call(struct analysis *analysis, struct host_thread *thread,
                            const struct happening *call)
{
    static const enum cause causes[] = {
        [ROLE_STREAM_SYNC] = CAUSE_BLOCKING,  [ROLE_CONTEXT_SYNC] = CAUSE_BLOCKING,
        [ROLE_EVENT_SYNC] = CAUSE_BLOCKING,   [ROLE_ALLOCATE] = CAUSE_ALLOCATION,
        [ROLE_FREE] = CAUSE_ALLOCATION,       [ROLE_LOAD] = CAUSE_LOADING,
        [ROLE_FIND_FUNCTION] = CAUSE_LOADING, [ROLE_OTHER] = CAUSE_ELSEWHERE};
    enum cause cause = causes[call->role];
    if (cause == CAUSE_ELSEWHERE &&
        (happening_ns(call) >= PAUSE_NS || (call->flags & WAS_NOT_READY)))
        cause = CAUSE_BLOCKING;
    if (cause != CAUSE_ELSEWHERE)
        host_remember(thread, call, cause);
    if (call->flags & HAS_FAILED)
        return;
    if (role_is_among(call->role, SYNC_ROLES | ROLE_BIT(FREE)))
        backlog_wait(&analysis->backlog, stream_of(analysis, thread, call), call);
    else if (call->role == ROLE_STREAM_WAIT)
        stream_of(analysis, thread, call)->follows_wait = true;
}

static void play_call(struct analysis *analysis, struct happening *call, struct scene *scene)
{
    struct host_thread *thread = host_thread(&analysis->host, call->tid);
    bool has_failed = call->flags & HAS_FAILED;
    const struct total *row = row_of(analysis, has_failed ? TABLE_ERRORS : TABLE_CALLS, call->row);
    scene->name = row->name;
    scene->detail = row->detail;
    scene->range = host_range(&analysis->host, thread);
    scene->pause_ns =
        thread->last_end_ns ? call->time_ns - min_u64(thread->last_end_ns, call->time_ns) : 0;
    if (role_is_among(call->role, WORK_ROLES))
        play_work(analysis, thread, call, scene);
    else
        play_other_call(analysis, thread, call);
    if (call->role < ROLE_PROBE)
        thread->last_end_ns = call->end_ns;
    if (role_is_among(call->role, WORK_ROLES | SYNC_ROLES))
        analysis->last_call_ns = max_u64(analysis->last_call_ns, call->end_ns);
    jury_watch(&analysis->jury, has_failed ? WATCHES_FAILURES : 1U << call->role, scene);
}

static void play_timed_launch(struct analysis *analysis, const struct happening *timed)
{
    struct host_thread *thread = host_thread(&analysis->host, timed->tid);
    enum cause hold_up = CAUSE_LAUNCHING;
    if (thread->launch.end_ns + 1 >= timed->time_ns && thread->count) {
        thread->device = timed->device;
        struct stream_backlog *stream = stream_of(analysis, thread, &thread->launch);
        stream->has_device = true;
        backlog_correct(&analysis->backlog, stream, timed);
        hold_up = thread->launch_follows_wait
                      ? CAUSE_OTHER_STREAM
                      : thread->recent[(thread->count - 1) % REMEMBERED_CALLS].cause;
    }
    blame_gap(analysis, timed->device, thread,
              idle_take_launch(idle_of(analysis, timed->device), thread, timed->time_ns, hold_up));
    ranges_take_launch(&analysis->ranges, &analysis->work, timed);
}

static void play_callback(struct analysis *analysis, const struct happening *callback,
                          struct scene *scene)
{
    scene->name = row_of(analysis, TABLE_CALLBACKS, callback->row)->name;
    for (uint64_t left = analysis->devices_in_use; left; left &= left - 1)
        idle_take_callback(&analysis->idle[__builtin_ctzll(left)], callback);
    jury_watch(&analysis->jury, WATCHES_CALLBACKS, scene);
}

static void play_range(struct analysis *analysis, const struct happening *range)
{
    if (!ranges_take_edge(&analysis->ranges, &analysis->part.tables[TABLE_RANGES], range))
        return;
    host_take_range(&analysis->host, range);
    steps_take_range(&analysis->steps, range, row_of(analysis, TABLE_RANGES, range->row)->name);
}

static void play_edge_of_window(struct analysis *analysis, const struct happening *edge)
{
    for (uint64_t left = analysis->devices_in_use; left && analysis->stopped_ns; left &= left - 1)
        idle_take_blind_time(&analysis->idle[__builtin_ctzll(left)], analysis->stopped_ns,
                             edge->time_ns);
    if (analysis->stopped_ns && analysis->first_launch_ns)
        analysis->blind_ns += edge->time_ns - analysis->stopped_ns;
    analysis->stopped_ns = edge->kind == HAPPENS_STOP ? edge->time_ns : 0;
    backlog_forget(&analysis->backlog);
    steps_interrupt(&analysis->steps);
}

void analysis_play(void *context, const struct happening *played)
{
    struct analysis *analysis = context;
    struct happening happening = *played;
    struct scene scene = {.now = &happening};
    switch (happening.kind) {
    case HAPPENS_CALL:
        play_call(analysis, &happening, &scene);
        break;
    case HAPPENS_TIMED_LAUNCH:
        play_timed_launch(analysis, &happening);
        break;
    case HAPPENS_WORK:
        idle_take_work(idle_of(analysis, happening.device), &happening);
        break;
    case HAPPENS_GAP:
        idle_take_gap(idle_of(analysis, happening.device), &happening);
        break;
    case HAPPENS_CALLBACK:
        play_callback(analysis, &happening, &scene);
        break;
    case HAPPENS_RANGE_START:
    case HAPPENS_RANGE_END:
        play_range(analysis, &happening);
        break;
    default:
        play_edge_of_window(analysis, &happening);
    }
    if (analysis->listener && analysis->listener->happening)
        analysis->listener->happening(analysis->listener->context, analysis, &scene);
}
