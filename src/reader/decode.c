// Adds a process's items to its tables, and queues their happenings.
#include "analysis/hang/pending.h"
#include "analysis/model/model.h"

static uint32_t position_of(const struct totals *table, const struct total *row)
{
    return (uint32_t)(row - totals_at(table, 0));
}

static enum role role_of_row(struct analysis *analysis, uint32_t position,
                             const struct outcome *outcome)
{
    while (analysis->roles.size <= position)
        *(uint8_t *)must_push(&analysis->roles, 1) = UINT8_MAX;
    uint8_t *role = &analysis->roles.data[position];
    if (UNLIKELY(*role == UINT8_MAX))
        *role = (uint8_t)role_of(outcome->call, outcome->category);
    return *role;
}

// A call and its slice on the device must find the same group. NULL if there is no room.
static struct work_group *group_for(struct analysis *analysis, enum role role, const char *kernel,
                                    const struct outcome *outcome)
{
    struct totals *table = &analysis->part.tables[TABLE_OTHER_WORK];
    const char *name = role == ROLE_FILL ? "Memset" : "Graph";
    uint64_t shape = outcome->bytes ? 64U - (unsigned)__builtin_clzll(outcome->bytes) : 0;
    if (role == ROLE_KERNEL) {
        table = &analysis->part.tables[TABLE_KERNELS];
        name = *kernel ? kernel : "(unnamed)";
        shape = outcome->shape;
    } else if (role == ROLE_COPY) {
        table = &analysis->part.tables[TABLE_COPIES];
        name = *outcome->direction ? outcome->direction : "(unknown)";
    }
    struct total *row = totals_row(table, name, "");
    return row ? work_group_for(&analysis->work, table, row, shape) : NULL;
}

static uint32_t group_position(const struct analysis *analysis, const struct work_group *group)
{
    return (uint32_t)(group - work_group_at(&analysis->work, 0));
}

const char *analysis_group_name(const struct analysis *analysis, uint32_t position)
{
    const struct work_group *group = work_group_at(&analysis->work, position);
    return totals_at(group->table, group->row)->name;
}

static ALWAYS_INLINE void add_work(struct analysis *analysis, struct work_group *group,
                                   const struct call_counts *calls, uint64_t bytes)
{
    struct total *row = totals_at(group->table, group->row);
    uint64_t successes = calls->count - calls->errors,
             unrecorded = min_u64(calls->unrecorded, successes);
    row->host_ns += calls->host_ns;
    row->dropped += min_u64(calls->dropped, successes);
    row->count += successes;
    row->bytes += bytes;
    row->unrecorded += unrecorded;
    // Device time is that of the recorded part alone.
    group->count += successes - unrecorded;
    analysis->operations += successes - unrecorded;
}

// Work that was captured into a graph did not run, so it is counted apart.
static bool count_work(struct analysis *analysis, const struct outcome *outcome,
                       const struct call_counts *calls, struct happening *happening)
{
    struct work_group *group = group_for(analysis, happening->role, outcome->kernel, outcome);
    if (!group)
        return false;
    struct total *row = totals_at(group->table, group->row);
    if (UNLIKELY(!row->count && !row->captured))
        row->is_collective = happening->role == ROLE_KERNEL && is_collective(row->name);
    if (outcome->is_captured) {
        row->host_ns += calls->host_ns;
        row->dropped += min_u64(calls->dropped, calls->count - calls->errors);
        row->captured += calls->count - calls->errors;
        happening->role = ROLE_OTHER;
        return true;
    }
    add_work(analysis, group, calls, outcome->bytes);
    happening->group = group_position(analysis, group);
    happening->shape = (uint32_t)hash_integer(happening->group + 1);
    happening->flags |= row->is_collective ? IS_COLLECTIVE : 0;
    return true;
}

static bool count_calls(struct analysis *analysis, const struct outcome *outcome,
                        const struct call_counts *calls, struct happening *happening)
{
    struct totals *tables = analysis->part.tables;
    struct total *row = totals_row(&tables[TABLE_CALLS], outcome->call, "");
    if (!row)
        return false;
    total_count_calls(&analysis->part.grand.all, calls);
    total_count_calls(row, calls);
    happening->row = position_of(&tables[TABLE_CALLS], row);
    happening->role = (uint8_t)role_of_row(analysis, happening->row, outcome);
    if (UNLIKELY(calls->errors)) {
        const char *lost = calls->unrecorded ? "(not recorded)" : "(dropped)";
        row = totals_row(&tables[TABLE_ERRORS], outcome->call,
                         outcome->has_returned ? outcome->result : lost);
        if (!row)
            return false;
        row->count += calls->errors;
        happening->row = position_of(&tables[TABLE_ERRORS], row);
        happening->flags = HAS_FAILED;
    }
    if (!role_is_among(happening->role, WORK_ROLES))
        return true;
    if (calls->count > calls->errors && !calls->unfinished)
        return count_work(analysis, outcome, calls, happening);
    happening->role = ROLE_OTHER;
    return true;
}

// A unified address does not say which side it is on, but the timed copies of its group do.
static void describe_copy(struct happening *happening, const struct item *call,
                          const struct outcome *outcome)
{
    const char *direction = outcome->direction;
    bool has_sides = strlen(direction) == strlen("HtoD");
    happening->bytes = outcome->bytes;
    happening->flags |=
        has_sides && direction[0] == 'H' && direction[3] != 'H' ? GOES_TO_DEVICE : 0;
    happening->flags |= has_sides && direction[0] != 'H' && direction[3] == 'H' ? GOES_TO_HOST : 0;
    happening->flags |= strstr(call->name, "Async") ? IS_ASYNCHRONOUS : 0;
}

static void describe_rare_call(struct happening *happening, struct call_reader *reader,
                               struct item call)
{
    for (struct trace_arg arg; item_next_arg(reader, &call, &arg);) {
        if (strcmp(arg.key, "phStream") == 0)
            happening->stream = arg.value;
        else if (strcasecmp(arg.key, "flags") == 0 && arg.type == ARG_LABEL &&
                 strstr(arg.text, "NON_BLOCKING"))
            happening->flags |= IS_NON_BLOCKING;
        else if (strcmp(arg.key, "name") == 0)
            happening->function_hash = hash_text(arg.text, arg.length);
    }
}

static void queue_call(struct analysis *analysis, const struct item *call,
                       struct happening *happening, bool is_plain)
{
    happening->time_ns = call->start_ns;
    happening->end_ns = call->start_ns + call->duration_ns;
    struct replay *replay = &analysis->leaks.replay;
    if (role_is_among(happening->role, WORK_ROLES))
        replay->last_work_ns = max_u64(replay->last_work_ns, call->start_ns);
    if (happening->role < ROLE_PROBE || !is_plain || call->duration_ns >= PAUSE_NS ||
        analysis->listener)
        happenings_add(&analysis->happenings, happening);
}

static void count_known_call(struct analysis *analysis, const struct item *call,
                             struct known_call *known)
{
    struct happening *happening = &known->happening;
    struct call_counts once = {1, .host_ns = call->duration_ns};
    total_count_calls(&analysis->part.grand.all, &once);
    total_count_calls(totals_at(&analysis->part.tables[TABLE_CALLS], happening->row), &once);
    if (role_is_among(happening->role, WORK_ROLES))
        add_work(analysis, work_group_at(&analysis->work, happening->group), &once, known->bytes);
    queue_call(analysis, call, happening, true);
}

static bool count_call(struct analysis *analysis, struct call_reader *reader,
                       const struct item *call)
{
    struct known_call *known = known_call_place(&analysis->known, call);
    uint64_t context = known_call_context(&analysis->known, reader, call);
    if (LIKELY(known && known_call_is(known, context, call))) {
        count_known_call(analysis, call, known);
        return true;
    }
    struct outcome outcome = item_outcome(reader, call);
    struct call_counts once = {1, outcome.is_error, .unfinished = !outcome.has_returned,
                               .host_ns = call->duration_ns};
    struct happening happening = {.blocks = outcome.blocks,
                                  .stream = outcome.stream_key,
                                  .stack = (uint32_t)outcome.stack_id,
                                  .tid = call->track->tid};
    if (!count_calls(analysis, &outcome, &once, &happening))
        return false;
    if (happening.role == ROLE_COPY || happening.role == ROLE_FILL)
        describe_copy(&happening, call, &outcome);
    else if (happening.role == ROLE_NEW_STREAM || happening.role == ROLE_FIND_FUNCTION)
        describe_rare_call(&happening, reader, *call);
    else if (happening.role == ROLE_POLL && !outcome.is_success)
        happening.flags |= WAS_NOT_READY;
    bool is_plain = outcome.has_returned && !outcome.is_error && !outcome.is_captured;
    queue_call(analysis, call, &happening, is_plain);
    if (known && is_plain) {
        known_call_set(known, context, call);
        known->happening = happening;
        known->bytes = outcome.bytes;
    }
    return true;
}

static void tell_aside(const struct analysis *analysis, const struct happening *happening,
                       const struct call_counts *calls)
{
    if (analysis->listener && analysis->listener->aside)
        analysis->listener->aside(analysis->listener->context, happening, calls);
}

static bool count_slice(struct analysis *analysis, const struct item *item,
                        const struct outcome *outcome)
{
    struct happening work = {item->start_ns,
                             item->start_ns + item->duration_ns,
                             .tid = (int)outcome->tid,
                             .kind = HAPPENS_GAP,
                             .role = (uint8_t)role_of("", item->category),
                             .device = outcome->device % MAX_DEVICES};
    if (strcmp(item->category, CATEGORY_GAP) == 0 && strncmp(item->track->name, "GPU", 3) == 0)
        happenings_add(&analysis->happenings, &work);
    if (work.role == ROLE_OTHER)
        return true;
    struct work_group *group = group_for(analysis, work.role, item->name, outcome);
    if (!group || !work_add_time(group, item->duration_ns, outcome->is_exact))
        return false;
    work.group = group_position(analysis, group);
    // A node has no call of its own, and its graph's slice already stands for it.
    if (outcome->is_in_graph) {
        totals_at(group->table, group->row)->in_graphs++;
        group->count++;
        group->nodes++;
        tell_aside(analysis, &work, NULL);
        return true;
    }
    group->pageable += outcome->is_pageable;
    group->uploads += strcmp(outcome->true_direction, "HtoD") == 0;
    group->downloads += strcmp(outcome->true_direction, "DtoH") == 0;
    analysis->timed_operations++;
    analysis->measured_ns += item->duration_ns;

    work.work_start_ns = item->start_ns;
    work.kind = HAPPENS_TIMED_LAUNCH;
    work.time_ns = item->start_ns - min_u64(outcome->queued_ns, item->start_ns);
    if (work.tid)
        happenings_add(&analysis->happenings, &work);
    work.kind = HAPPENS_WORK;
    work.time_ns = item->start_ns;
    happenings_add(&analysis->happenings, &work);
    return true;
}

static bool count_span(struct analysis *analysis, const struct item *item)
{
    bool is_callback = item->kind == ITEM_CALLBACK, has_ended = item->kind != ITEM_RANGE_BEGINS;
    struct totals *table = &analysis->part.tables[is_callback ? TABLE_CALLBACKS : TABLE_RANGES];
    struct total *row = totals_row(table, item->name, "");
    if (!row)
        return false;
    if (has_ended)
        total_count_calls(row, &(struct call_counts){1, .host_ns = item->duration_ns});
    uint64_t end_ns = item->start_ns + item->duration_ns;
    happenings_add(&analysis->happenings,
                   &(struct happening){is_callback ? item->start_ns : end_ns, end_ns,
                                       .range_key = hash_integer(item->track->uuid) + item->depth,
                                       .row = position_of(table, row), .tid = item->track->tid,
                                       .kind = is_callback ? HAPPENS_CALLBACK
                                                           : HAPPENS_RANGE_START + has_ended});
    return true;
}

static bool count_note(struct analysis *analysis, struct call_reader *reader,
                       const struct item *note, const struct outcome *outcome)
{
    bool starts = strcmp(note->name, NOTE_STARTED) == 0;
    if (starts || strcmp(note->name, NOTE_STOPPED) == 0)
        happenings_add(&analysis->happenings,
                       &(struct happening){note->start_ns, .kind = HAPPENS_STOP + starts});
    if (strcmp(note->name, NOTE_DROPPED_EVENTS) == 0)
        analysis->part.grand.dropped_events += outcome->count;
    process_take_note(&analysis->process->facts, reader, note);
    if (!note_counts_calls(note) || !outcome->count)
        return true;
    struct call_counts calls = {outcome->count, min_u64(outcome->errors, outcome->count),
                                .host_ns = outcome->total_ns};
    calls.folded =
        strcmp(note->name, NOTE_FOLDED) == 0 ? calls.count : min_u64(outcome->folded, calls.count);
    calls.dropped = strcmp(note->name, NOTE_DROPPED) == 0
                        ? calls.count
                        : min_u64(outcome->dropped, calls.count - calls.folded);
    calls.unrecorded = calls.count - calls.folded - calls.dropped;
    struct happening happening = {note->start_ns, .end_ns = note->start_ns};
    if (!count_calls(analysis, outcome, &calls, &happening))
        return false;
    const struct totals *table = &analysis->part.tables[TABLE_CALLS];
    happening.row = position_of(table, totals_find(table, outcome->call, ""));
    tell_aside(analysis, &happening, &calls);
    return true;
}

bool analysis_count(struct analysis *analysis, struct call_reader *reader, const struct item *item)
{
    if (LIKELY(item->kind == ITEM_CALL))
        return count_call(analysis, reader, item);
    if (item->kind == ITEM_LEDGER || item->kind == ITEM_MARK)
        return true;
    if (item->kind != ITEM_NOTE && item->kind != ITEM_WORK)
        return count_span(analysis, item);
    struct outcome outcome = item_outcome(reader, item);
    return item->kind == ITEM_NOTE ? count_note(analysis, reader, item, &outcome)
                                   : count_slice(analysis, item, &outcome);
}
