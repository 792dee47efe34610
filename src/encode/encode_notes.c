// The encoder's instant events: what the process is, and the calls that have no slices.
#include "base/settings/ranks.h"
#include "encode/encode_args.h"
#include "encode/encoder.h"

#include <stdio.h>

enum {
    COMMAND_MAX = 16 * 1024
};

static struct event_writer *note_open_at(struct encoder *encoder, const char *title,
                                         uint64_t time_ns)
{
    struct event_writer *events = &encoder->events;
    struct sequence *notes = &encoder->sequences[SEQUENCE_OF_NOTES];
    // Perfetto would draw instants of one time inside each other.
    time_ns = max_u64(time_ns, notes->time_ns + 1);
    if (notes->label_count > LABELS_PER_SEQUENCE)
        sequence_start(events, notes, track_uuid(encoder, TRACK_OF_PROCESS, 1), time_ns);
    event_open(events, notes, EVENT_INSTANT, time_ns);
    event_set_name(events, label_for(events, LABEL_EVENT, title), NOTE_CATEGORY);
    return events;
}

struct event_writer *note_open(struct encoder *encoder, const char *title)
{
    return note_open_at(encoder, title, encoder->clock.latest.ns);
}

static void close_with_facts(struct event_writer *events, const struct note *note)
{
    for (size_t i = 0; i < NOTE_MAX_FACTS && note->facts[i].key; i++) {
        const struct fact *fact = &note->facts[i];
        uint32_t key = label_for(events, LABEL_KEY, fact->key);
        if (fact->text)
            event_add_text(events, key, fact->text, strlen(fact->text));
        else
            event_add(events, key, ARG_UNSIGNED, fact->number);
    }
    event_close(events);
}

void encode_note(struct encoder *encoder, const struct note *note)
{
    bool has_stack = note->facts[0].key && strcmp(note->facts[0].key, KEY_STACK_ID) == 0;
    if (has_stack)
        stack_define(&encoder->stacks, &encoder->events.packets, (stack_id)note->facts[0].number);
    close_with_facts(note_open(encoder, note->title), note);
}

void encode_count(struct encoder *encoder, const char *title, uint64_t count)
{
    if (count)
        encode_note(encoder, &(struct note){title, {{KEY_COUNT, .number = count}}});
}

void encode_process(struct encoder *encoder)
{
    const struct ring_header *header = &encoder->pool->header;
    const struct settings *settings = &header->settings;
    char command[COMMAND_MAX], name[256];
    size_t length =
        header->command ? min_u64(interned_at(header->command)->size, sizeof command - 1) : 0;
    memcpy(command, header->command ? interned_bytes(header->command) : "", length);
    command[length] = '\0';
    snprintf(name, sizeof name, "rank %d: %.200s", header->rank, basename(command));
    uint64_t process = track_uuid(encoder, TRACK_OF_PROCESS, 0);
    uint64_t notes = track_uuid(encoder, TRACK_OF_PROCESS, 1);
    uint64_t time_ns = encoder->progress.segment == 1 ? header->start.ns : encoder->clock.latest.ns;
    track_describe_process(&encoder->events, process, header->pid,
                           header->rank == NO_RANK ? command : name,
                           (struct bytes){(const uint8_t *)command, length});
    track_describe_child(&encoder->events, notes, process, "cutrace", MERGE_NEVER);
    sequence_start(&encoder->events, &encoder->sequences[SEQUENCE_OF_NOTES], notes, time_ns - 1);

    while (length > 0 && command[length - 1] == '\0')
        length--;
    for (size_t i = 0; i < length; i++)
        if (command[i] == '\0')
            command[i] = ' ';
    struct event_writer *events = note_open_at(encoder, NOTE_PROCESS, time_ns);
    event_add_number(events, KEY_START, ARG_UNSIGNED, header->start.ns);
    event_add_number(events, "wall_ns", ARG_UNSIGNED, header->wall_ns);
    event_add_text(events, label_for(events, LABEL_KEY, "boot_id"), header->boot_id,
                   strcspn(header->boot_id, "\n"));
    if (header->rank != NO_RANK)
        event_add_number(events, KEY_RANK, ARG_UNSIGNED, (uint64_t)header->rank);
    if (header->job)
        event_add_word(events, "job", names_text(header->job));
    close_with_facts(
        events,
        &(struct note){
            NOTE_PROCESS,
            {{"command", .text = command},
             {"host", .text = header->host},
             {"pid", .number = (uint64_t)header->pid},
             {"segment", .number = encoder->progress.segment},
             {"cutrace_version", .text = CUTRACE_VERSION},
             {"format_version", .number = TRACE_FORMAT_VERSION},
             {"cuda_table_version", .number = (uint64_t)api_table_version},
             {"clock", .text = header->uses_cycles ? "cycle counter" : "system clock"},
             {"calls_mode", .text = setting_keyword("calls", settings->calls).text},
             {"gpu_mode", .text = setting_keyword("gpu", settings->gpu).text},
             {"stacks_mode", .text = setting_keyword("stacks", settings->stacks).text},
             {"host_mode", .text = setting_keyword("host", settings->host).text},
             {"tensors_mode", .text = setting_keyword("tensors", settings->tensors).text}}});
}

static void add_call(struct event_writer *events, struct tally_key call)
{
    const struct api_function *function = &api_functions[call.function];
    bool is_unknown = call.function == API_UNKNOWN;
    const char *symbol = is_unknown && call.name ? names_text(call.name) : function->symbol;
    event_add_number(events, KEY_CALL, ARG_LABEL, call_name_label(events, LABEL_VALUE, symbol));
    event_add_word(events, KEY_CATEGORY, api_category_name(function->category));
    if (tally_is_of_graph(call))
        graph_add_launch(events, call.name);
    else if (call.name && !is_unknown)
        encode_kernel_name(events, call.name);
    if (call.is_captured)
        event_add_number(events, KEY_CAPTURED, ARG_BOOL, true);
}

static void add_sums(struct event_writer *events, struct call_sums sums)
{
    event_add_number(events, KEY_COUNT, ARG_UNSIGNED, sums.count);
    event_add_number(events, KEY_ERRORS, ARG_UNSIGNED, sums.errors);
    if (sums.total_ns)
        event_add_number(events, KEY_TOTAL, ARG_UNSIGNED, sums.total_ns);
}

void encode_folded(struct encoder *encoder, enum api_id function, int tid, uint64_t count)
{
    struct call_tally *tally =
        tallies_row(&encoder->tallies, (struct tally_key){.function = (uint16_t)function});
    tally->all.count += count;
    encoder->progress.calls += count;
    if (!schedule_is_on(&encoder->pool->header.schedule)) {
        tally->unreported.count += count;
        encoder->progress.unrecorded_calls += count;
        return;
    }
    tally->folded += count;
    encoder->meter.folded_calls += count;
    encoder->progress.folded_calls += count;
    struct event_writer *events = note_open(encoder, NOTE_FOLDED);
    event_add_word(events, KEY_CALL, api_functions[function].name);
    event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)tid);
    event_add_number(events, KEY_COUNT, ARG_UNSIGNED, count);
    event_close(events);
}

void encode_dropped(struct encoder *encoder, struct dropped_call call, uint64_t count,
                    uint64_t errors)
{
    struct tally_key key = {call.name, (uint16_t)call.function, .is_captured = call.is_captured};
    struct call_sums sums = {count, .errors = errors};
    struct call_tally *tally = tallies_row(&encoder->tallies, key);
    sums_add(&tally->all, sums);
    tally->dropped += count;
    encoder->progress.calls += count;
    encoder->progress.dropped_calls += count;
    graph_define(encoder, tally_is_of_graph(key) ? key.name : 0);
    struct event_writer *events = note_open(encoder, NOTE_DROPPED);
    add_call(events, key);
    add_sums(events, sums);
    event_close(events);
}

void encode_unrecorded(struct encoder *encoder)
{
    BUFFER_FOR_EACH(struct call_tally, tally, &encoder->tallies.rows) {
        if (!tally->unreported.count)
            continue;
        graph_define(encoder, tally_is_of_graph(tally->key) ? tally->key.name : 0);
        struct event_writer *events = note_open(encoder, NOTE_UNRECORDED);
        add_call(events, tally->key);
        add_sums(events, tally->unreported);
        event_close(events);
        tally->unreported = (struct call_sums){0};
    }
}

void encode_kind_of_work(struct event_writer *events, enum work_kind kind, name_id name)
{
    static const char *const categories[] = {CATEGORY_KERNEL, CATEGORY_COPY, CATEGORY_FILL,
                                             CATEGORY_GRAPH, CATEGORY_EVENT};
    event_add_word(events, KEY_CATEGORY, categories[kind % COUNT_OF(categories)]);
    if (name && kind == WORK_KERNEL)
        encode_kernel_name(events, name);
}

static void add_work(struct event_writer *events, enum work_kind kind, name_id name,
                     unsigned device)
{
    encode_kind_of_work(events, kind, name);
    event_add_number(events, KEY_DEVICE, ARG_UNSIGNED, device);
}

void encode_running_totals(struct encoder *encoder)
{
    BUFFER_FOR_EACH(struct call_tally, tally, &encoder->tallies.rows) {
        struct tally_key key = tally->key;
        bool is_work = key.function >= TALLY_OF_WORK;
        // A segment has no room for all the stacks of a run.
        if (key.stack && !encoder->is_anonymous)
            continue;
        stack_define(&encoder->stacks, &encoder->events.packets, key.stack);
        struct event_writer *events = note_open(
            encoder, key.stack ? NOTE_EARLIER_PLACE : (is_work ? NOTE_EARLIER_WORK : NOTE_EARLIER));
        key.name = tally_is_of_graph(key) ? 0 : key.name;
        if (key.stack)
            event_add_number(events, KEY_STACK_ID, ARG_UNSIGNED, key.stack);
        if (is_work)
            add_work(events, key.function - TALLY_OF_WORK, key.name, key.device);
        else
            add_call(events, key);
        add_sums(events, tally->all);
        if (tally->folded)
            event_add_number(events, KEY_FOLDED, ARG_UNSIGNED, tally->folded);
        if (tally->dropped)
            event_add_number(events, KEY_DROPPED, ARG_UNSIGNED, tally->dropped);
        event_close(events);
        tally->unreported = (struct call_sums){0};
    }
    encode_earlier_nodes(encoder);
    encode_count(encoder, NOTE_DROPPED_EVENTS, encoder->progress.dropped_events);
    encode_count(encoder, NOTE_FOLDED_HISTORY, encoder->progress.folded_changes);
    encode_count(encoder, NOTE_LOST_OBJECTS, encoder->progress.lost_objects);
}

void encode_recording_edges(struct encoder *encoder)
{
    const struct schedule *schedule = &encoder->pool->header.schedule;
    uint64_t *written = &encoder->progress.edges_written, end = atomic_load(&schedule->edge_count);
    for (*written = max_u64(*written, end - min_u64(end, SCHEDULE_EDGES)); *written < end;
         ++*written) {
        uint64_t ticks = atomic_load(&schedule->edges[*written % SCHEDULE_EDGES]);
        bool is_open = (*written + 1) % 2 == schedule->starts_off;
        event_close(note_open_at(encoder, is_open ? NOTE_STARTED : NOTE_STOPPED,
                                 clock_scale_ns(&encoder->clock, ticks)));
    }
}

void encode_last_call(struct encoder *encoder, const struct call_track *track)
{
    if (!track->last.end_ns)
        return;
    struct event_writer *events = note_open(encoder, NOTE_LAST_CALL);
    add_call(events, track->last.call);
    event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)track->tid);
    event_add_text(events, label_for(events, LABEL_KEY, KEY_THREAD_NAME), track->name.text,
                   strnlen(track->name.text, sizeof track->name.text));
    event_add_number(events, KEY_TIME, ARG_UNSIGNED, track->last.end_ns);
    event_close(events);
}

void encode_blocked_call(struct encoder *encoder, const struct call_track *track)
{
    const struct open_call *call = &track->open[track->depth - 1];
    stack_define(&encoder->stacks, &encoder->events.packets, call->stack);
    struct event_writer *events = note_open(encoder, NOTE_BLOCKED);
    event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)track->tid);
    event_add_number(events, KEY_TIME, ARG_UNSIGNED, call->start_ns);
    if (call->stack)
        stack_add_to_event(&encoder->stacks, events, call->stack);
    event_close(events);
}

void encode_overdue_work(struct encoder *encoder, const struct overdue_work *overdue)
{
    const struct work_record *work = &overdue->work;
    struct event_writer *events = note_open(encoder, NOTE_UNFINISHED);
    add_work(events, work->kind, work->name, work->stream.device);
    event_add_number(events, KEY_STREAM, ARG_UNSIGNED, work->stream.id);
    event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)work->launch.tid);
    event_add_number(events, KEY_TIME, ARG_UNSIGNED, overdue->launch_ns);
    event_add_number(events, KEY_STARTED, ARG_BOOL, work->start_ns != 0);
    event_close(events);
}
