#include "analyze/summary.h"

#include "analyze/set.h"

enum {
    MAX_PROCESSES = 1 << 17
};

static void add_to(struct total *row, const struct total *more)
{
    row->count += more->count;
    row->errors += more->errors;
    row->folded += more->folded;
    row->dropped += more->dropped;
    row->unrecorded += more->unrecorded;
    row->captured += more->captured;
    row->unfinished += more->unfinished;
    row->bytes += more->bytes;
    row->host_ns += more->host_ns;
    row->longest_ns = max_u64(row->longest_ns, more->unrecorded ? 0 : more->host_ns);
}

static bool add_to_row(struct totals *totals, const char *name, const char *detail,
                       const struct total *more)
{
    struct total *row = totals_row(totals, name, detail);
    if (row)
        add_to(row, more);
    return row != NULL;
}

// Where an operation is summed up. A call and its slice on the device must find the same place.
struct work_place {
    struct totals *table;
    const char *name;
    uint64_t shape;
};

static bool is_either(const char *category, const char *of_call, const char *of_slice)
{
    return strcmp(category, of_call) == 0 || strcmp(category, of_slice) == 0;
}

static struct work_place place_of(struct summary *summary, struct call_reader *reader,
                                  const struct item *item, const struct outcome *outcome)
{
    if (is_either(outcome->category, "launch", CATEGORY_KERNEL)) {
        const char *name = item->kind == ITEM_WORK ? item->name : outcome->kernel;
        // Only sampling has any use for the shape, and reading it takes time.
        bool is_sampled = summary->process && strcmp(summary->process->gpu_mode, "auto") == 0;
        return (struct work_place){&summary->kernels, *name ? name : "(unnamed)",
                                   is_sampled ? item_shape(reader, *item) : 0};
    }
    uint64_t size_class = outcome->bytes ? 64U - (unsigned)__builtin_clzll(outcome->bytes) : 0;
    if (is_either(outcome->category, "copy", CATEGORY_COPY))
        return (struct work_place){
            &summary->copies, *outcome->direction ? outcome->direction : "(unknown)", size_class};
    if (is_either(outcome->category, "memset", CATEGORY_FILL))
        return (struct work_place){&summary->other_work, "Memset", size_class};
    if (is_either(outcome->category, "graph_launch", CATEGORY_GRAPH))
        return (struct work_place){&summary->other_work, "Graph", 0};
    return (struct work_place){0};
}

static uint32_t position_of(const struct summary *summary, const struct work_group *group)
{
    return (uint32_t)(group - work_group_at(&summary->work, 0));
}

// Work that was captured into a graph did not run, so it is counted apart.
static bool add_launches(struct summary *summary, struct work_place place, const struct item *item,
                         const struct outcome *outcome, const struct total *calls)
{
    uint64_t successes = calls->count - calls->errors;
    struct total *row = totals_row(place.table, place.name, "");
    if (!row)
        return false;
    struct total work = {.host_ns = calls->host_ns,
                         .dropped = min_u64(calls->dropped, successes),
                         .unrecorded =
                             outcome->is_captured ? 0 : min_u64(calls->unrecorded, successes),
                         .bytes = outcome->is_captured ? 0 : outcome->bytes};
    *(outcome->is_captured ? &work.captured : &work.count) = successes;
    add_to(row, &work);
    struct work_group *group = work_group_for(&summary->work, place.table, row, place.shape);
    if (!group || outcome->is_captured)
        return group != NULL;
    // Device time is that of the recorded part alone.
    successes -= work.unrecorded;
    group->count += successes;
    group->count_in_trace += successes;
    summary->operations += successes;
    return item->kind != ITEM_CALL ||
           ranges_add(&summary->ranges, &summary->work,
                      (struct moment){item->start_ns, .target = position_of(summary, group),
                                      .tid = item->track->tid, .kind = MOMENT_LAUNCH});
}

static bool add_calls(struct summary *summary, struct call_reader *reader, const struct item *item,
                      const struct outcome *outcome, const struct total *calls)
{
    add_to(&summary->all, calls);
    const char *result = outcome->has_returned
                             ? outcome->result
                             : (calls->unrecorded ? "(not recorded)" : "(dropped)");
    if (!add_to_row(&summary->calls, outcome->call, "", calls) ||
        (calls->errors && !add_to_row(&summary->errors, outcome->call, result,
                                      &(struct total){.count = calls->errors})))
        return false;
    bool has_successes =
        item->kind == ITEM_CALL ? outcome->is_success : calls->count > calls->errors;
    struct work_place place =
        has_successes ? place_of(summary, reader, item, outcome) : (struct work_place){0};
    return !place.table || add_launches(summary, place, item, outcome, calls);
}

static bool add_device_slice(struct summary *summary, struct call_reader *reader,
                             const struct item *item, const struct outcome *outcome)
{
    struct busy *busy = &summary->busy[outcome->device % SUMMARY_DEVICES];
    uint64_t end_ns = item->start_ns + item->duration_ns;
    if (strcmp(item->category, CATEGORY_GAP) == 0 && strncmp(item->track->name, "GPU", 3) == 0)
        busy_add_gap(busy, item->start_ns, end_ns);
    struct work_place place = place_of(summary, reader, item, outcome);
    if (!place.table)
        return true;
    struct total *row = totals_row(place.table, place.name, "");
    struct work_group *group =
        row ? work_group_for(&summary->work, place.table, row, place.shape) : NULL;
    if (!group || !work_add_time(group, item->duration_ns, outcome->is_exact))
        return false;
    // A node has no call of its own, and its graph's slice already stands for it.
    if (outcome->is_in_graph) {
        row->in_graphs++;
        group->count++;
        return true;
    }
    busy_add_work(busy, item->start_ns, end_ns);
    summary->timed_operations++;
    summary->measured_ns += item->duration_ns;
    return !outcome->tid ||
           ranges_add(&summary->ranges, &summary->work,
                      (struct moment){item->start_ns - outcome->queued_ns, item->duration_ns,
                                      position_of(summary, group), (int)outcome->tid,
                                      .kind = MOMENT_TIMED_LAUNCH});
}

static bool add_range(struct summary *summary, const struct item *item)
{
    struct moment moment = {item->start_ns + item->duration_ns,
                            hash_integer(item->track->uuid) + item->depth, .tid = item->track->tid,
                            .kind = MOMENT_RANGE_BEGINS};
    if (item->kind == ITEM_RANGE) {
        struct total *row = totals_row(&summary->ranges.table, item->name, "");
        if (!row)
            return false;
        add_to(row, &(struct total){.count = 1, .host_ns = item->duration_ns});
        moment.kind = MOMENT_RANGE_ENDS;
        moment.target = (uint32_t)(row - totals_at(&summary->ranges.table, 0));
    }
    return ranges_add(&summary->ranges, &summary->work, moment);
}

static bool add_note(struct summary *summary, struct call_reader *reader, const struct item *note,
                     const struct outcome *outcome)
{
    struct total calls = {.count = outcome->count,
                          .errors = min_u64(outcome->errors, outcome->count)};
    if (!note_counts_calls(note)) {
        summary->dropped_events +=
            strcmp(note->name, NOTE_DROPPED_EVENTS) == 0 ? outcome->count : 0;
        if (summary->process)
            process_take_note(summary->process, reader, note);
        return true;
    }
    calls.folded =
        strcmp(note->name, NOTE_FOLDED) == 0 ? calls.count : min_u64(outcome->folded, calls.count);
    calls.dropped = strcmp(note->name, NOTE_DROPPED) == 0
                        ? calls.count
                        : min_u64(outcome->dropped, calls.count - calls.folded);
    calls.unrecorded = calls.count - calls.folded - calls.dropped;
    calls.host_ns = outcome->total_ns;
    return !calls.count || add_calls(summary, reader, note, outcome, &calls);
}

static bool add_item(struct summary *summary, struct call_reader *reader, const struct item *item)
{
    replay_take(&summary->replay, reader, item);
    if (item->kind == ITEM_LEDGER)
        return true;
    struct outcome outcome = item_outcome(reader, item);
    struct total once = {.count = 1, .errors = outcome.is_error, .host_ns = item->duration_ns};
    switch (item->kind) {
    case ITEM_CALL:
        once.unfinished = !outcome.has_returned;
        return add_calls(summary, reader, item, &outcome, &once);
    case ITEM_NOTE:
        return add_note(summary, reader, item, &outcome);
    case ITEM_WORK:
        return add_device_slice(summary, reader, item, &outcome);
    case ITEM_CALLBACK:
        return add_to_row(&summary->callbacks, item->name, "", &once);
    case ITEM_MARK:

        return true;
    default:
        return add_range(summary, item);
    }
}

// Untimed work is taken to overlap, and to spread over the devices, as the timed work did.
static void finish_memory(struct summary *summary)
{
    struct replay *replay = &summary->replay;
    BUFFER_FOR_EACH(const struct replayed_site, site, &replay->sites) {
        if (kind_class(site->kind) == CLASS_MEMORY)
            summary->memory.unfreed_bytes += replay_select(replay, site).all.bytes;
        else if (kind_class(site->kind) == CLASS_INCIDENT)
            summary->memory.errors += site->tallies[CHANGE_MADE].count;
    }
    summary->memory.peak_bytes =
        max_u64(summary->memory.peak_bytes, replay->allocations.peak_bytes);
    summary->memory.folded_changes += replay->folded_changes;
    replay_reset(replay);
}

static bool finish_process(struct summary *summary)
{
    finish_memory(summary);
    double error_ns;
    double estimate_ns = work_take_trace_total(&summary->work, &error_ns);
    bool is_estimate = summary->timed_operations < summary->operations;
    double scale =
        is_estimate && summary->measured_ns ? estimate_ns / (double)summary->measured_ns : 1;
    struct buffer *devices = summary->process ? &summary->process->devices : &(struct buffer){0};
    for (size_t i = 0; i < SUMMARY_DEVICES; i++) {
        struct busy *busy = &summary->busy[i];
        busy_finish(busy);
        if (i < BUFFER_COUNT(devices, struct device_facts) && busy->last_ns > busy->first_ns) {
            struct device_facts *device = &BUFFER_ITEMS(devices, struct device_facts)[i];
            device->span_ns = busy->last_ns - busy->first_ns;
            device->busy_ns = min_u64(device->span_ns, totals_whole(scale * (double)busy->busy_ns));
            device->busy_error_ns = totals_whole(
                estimate_ns > 0 ? (double)device->busy_ns * error_ns / estimate_ns : 0);
            device->unmeasured_ns = busy->unmeasured_ns;
            device->is_estimate = is_estimate;
        }
        *busy = (struct busy){0};
    }
    summary->process = NULL;
    summary->operations = summary->timed_operations = summary->measured_ns = 0;
    return ranges_finish_process(&summary->ranges, &summary->work);
}

static size_t process_count(const struct summary *summary)
{
    return BUFFER_COUNT(&summary->processes, struct process_facts);
}

static struct process_facts *process_at(const struct summary *summary, size_t position)
{
    return &BUFFER_ITEMS(&summary->processes, struct process_facts)[position];
}

static bool start_process(struct summary *summary, const struct call_reader *reader,
                          const struct item *note, const char *path)
{
    if (summary->process && reader->events.packets.follows_trace)
        process_end_file(summary->process, reader->events.packets.was_last_complete);
    if (!finish_process(summary) || process_count(summary) >= MAX_PROCESSES)
        return false;
    summary->process = must_push(&summary->processes, sizeof *summary->process);
    process_start(summary->process, note, path);
    return true;
}

void summary_add_trace(struct summary *summary, struct call_reader *reader, const char *path)
{
    struct packet_reader *packets = &reader->events.packets;
    bool fits = true;
    for (struct item item; fits && call_reader_next(reader, &item);) {
        fits = (!item_starts_process(&item) || start_process(summary, reader, &item, path)) &&
               add_item(summary, reader, &item);
        if (summary->process)
            process_see(summary->process, &item);
    }
    if (!fits)
        packet_reader_fail(packets, "has more names than fit in memory");
    if (summary->process && packets->has_header)
        process_end_file(summary->process, call_reader_ended_whole(reader));
    summary->unstored += packets->unstored_calls;
    summary->all.count += packets->unstored_calls;
    summary->all.dropped += packets->unstored_calls;
}

static void each_table(struct summary *summary, void (*act)(struct totals *))
{
    struct totals *tables[] = {&summary->calls,       &summary->errors,     &summary->kernels,
                               &summary->copies,      &summary->other_work, &summary->callbacks,
                               &summary->ranges.table};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        act(tables[i]);
}

void summary_sort(struct summary *summary)
{
    must_have(finish_process(summary) ? summary : NULL);
    work_estimate(&summary->work);
    ranges_estimate(&summary->ranges);
    each_table(summary, totals_sort);
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < process_count(summary); i++)
        process_free(process_at(summary, i));
    buffer_free(&summary->processes);
    work_free(&summary->work);
    each_table(summary, totals_free);
}
