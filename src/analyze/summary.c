#include "analyze/summary.h"

#include <stdlib.h>

enum {
    MAX_PROCESSES = 1 << 17,
    MAX_DEVICES = 256
};

static void add_to(struct total *row, const struct total *more)
{
    row->count += more->count;
    row->errors += more->errors;
    row->folded += more->folded;
    row->dropped += more->dropped;
    row->captured += more->captured;
    row->unfinished += more->unfinished;
    row->bytes += more->bytes;
    row->host_ns += more->host_ns;
    row->longest_ns = max_u64(row->longest_ns, more->host_ns);
}

static bool add_to_row(struct totals *totals, const char *name, const char *detail,
                       const struct total *more)
{
    struct total *row = totals_row(totals, name, detail);
    if (row)
        add_to(row, more);
    return row != NULL;
}

// Work that was captured into a graph did not run, so it is counted apart.
static bool add_work(struct summary *summary, const struct outcome *outcome,
                     const struct total *calls, uint64_t successes)
{
    struct total work = {.host_ns = calls->host_ns, .dropped = calls->dropped ? successes : 0};
    *(outcome->is_captured ? &work.captured : &work.count) = successes;
    if (strcmp(outcome->category, "launch") == 0)
        return add_to_row(&summary->kernels, *outcome->kernel ? outcome->kernel : "(unnamed)", "",
                          &work);
    if (strcmp(outcome->category, "copy") != 0)
        return true;
    work.bytes = outcome->is_captured ? 0 : outcome->bytes;
    return add_to_row(&summary->copies, *outcome->direction ? outcome->direction : "(unknown)", "",
                      &work);
}

static bool add_calls(struct summary *summary, const struct outcome *outcome,
                      const struct total *calls, uint64_t successes)
{
    add_to(&summary->all, calls);
    const char *result = outcome->has_returned ? outcome->result : "(dropped)";
    return add_to_row(&summary->calls, outcome->call, "", calls) &&
           (!calls->errors || add_to_row(&summary->errors, outcome->call, result,
                                         &(struct total){.count = calls->errors})) &&
           (!successes || add_work(summary, outcome, calls, successes));
}

struct fact_field {
    const char *key;
    void *field;
    size_t text_capacity; // Zero for a uint64_t.
};

#define NUMBER(key, field)                                                                         \
    {                                                                                              \
        key, &(field), 0                                                                           \
    }
#define TEXT(key, field)                                                                           \
    {                                                                                              \
        key, field, sizeof(field)                                                                  \
    }

static void read_facts(struct call_reader *reader, struct item note,
                       const struct fact_field *fields, size_t count)
{
    for (struct trace_arg arg; item_next_arg(reader, &note, &arg);) {
        for (const struct fact_field *fact = fields; fact < fields + count; fact++) {
            if (strcmp(arg.key, fact->key) != 0)
                continue;
            if (!fact->text_capacity) {
                *(uint64_t *)fact->field = arg.value;
                continue;
            }
            size_t length = min_u64(arg.length, fact->text_capacity - 1);
            memcpy(fact->field, arg.text, length);
            ((char *)fact->field)[length] = '\0';
        }
    }
}

static size_t process_count(const struct summary *summary)
{
    return BUFFER_COUNT(&summary->processes, struct process_facts);
}

static struct process_facts *process_at(const struct summary *summary, size_t position)
{
    return &BUFFER_ITEMS(&summary->processes, struct process_facts)[position];
}

static struct process_facts *add_process(struct summary *summary, struct call_reader *reader,
                                         const struct item *note, const char *path)
{
    struct process_facts *process = process_count(summary) < MAX_PROCESSES
                                        ? buffer_push(&summary->processes, sizeof *process)
                                        : NULL;
    if (!process)
        return NULL;
    const struct fact_field fields[] = {TEXT("command", process->command),
                                        TEXT("host", process->host), NUMBER("pid", process->pid),
                                        NUMBER("format_version", process->format_version)};
    read_facts(reader, *note, fields, COUNT_OF(fields));
    process->start_ns = process->end_ns = note->start_ns;
    process->path = strdup(path);
    if (process->path)
        return process;
    summary->processes.size -= sizeof *process;
    return NULL;
}

static void describe_process(struct process_facts *process, struct call_reader *reader,
                             const struct item *note)
{
    if (strcmp(note->name, NOTE_DRIVER) == 0) {
        const struct fact_field fields[] = {TEXT("path", process->driver_path),
                                            NUMBER("cuda_version", process->cuda_version)};
        read_facts(reader, *note, fields, COUNT_OF(fields));
    } else if (strcmp(note->name, NOTE_DEVICE) == 0 &&
               BUFFER_COUNT(&process->devices, struct device_facts) < MAX_DEVICES) {
        struct device_facts device = {0};
        const struct fact_field fields[] = {
            TEXT("name", device.name), TEXT("compute_capability", device.compute_capability),
            TEXT("pci_bus_id", device.pci_bus_id), NUMBER("index", device.index),
            NUMBER("memory_bytes", device.memory_bytes)};
        read_facts(reader, *note, fields, COUNT_OF(fields));
        buffer_append(&process->devices, &device, sizeof device);
    }
}

static bool add_item(struct summary *summary, struct call_reader *reader, const struct item *item)
{
    struct outcome outcome = item_outcome(reader, item);
    if (item->kind == ITEM_CALL) {
        struct total call = {.count = 1,
                             .errors = outcome.is_error,
                             .unfinished = !outcome.has_returned,
                             .host_ns = item->duration_ns};
        return add_calls(summary, &outcome, &call, outcome.is_success);
    }
    struct total calls = {.count = outcome.count, .errors = min_u64(outcome.errors, outcome.count)};
    if (strcmp(item->name, NOTE_FOLDED) == 0)
        calls.folded = calls.count;
    else if (strcmp(item->name, NOTE_DROPPED) == 0)
        calls.dropped = calls.count;
    else
        return true;
    return add_calls(summary, &outcome, &calls, calls.count - calls.errors);
}

void summary_add_trace(struct summary *summary, struct call_reader *reader, const char *path)
{
    struct packet_reader *packets = &reader->events.packets;
    size_t first_process = process_count(summary);
    struct process_facts *process = NULL;
    for (struct item item; call_reader_next(reader, &item);) {
        bool starts_process = item.kind == ITEM_NOTE && strcmp(item.name, NOTE_PROCESS) == 0;
        if (starts_process)
            process = add_process(summary, reader, &item, path);
        if ((starts_process && !process) || !add_item(summary, reader, &item)) {
            packet_reader_fail(packets, "has more names than fit in memory");
            break;
        }
        if (!process)
            continue;
        process->end_ns = max_u64(process->end_ns, item.start_ns + item.duration_ns);
        if (item.kind == ITEM_NOTE)
            describe_process(process, reader, &item);
    }
    for (size_t i = first_process; i < process_count(summary); i++)
        process_at(summary, i)->is_complete = packets->state == READ_COMPLETE;
    summary->unstored += packets->unstored_calls;
    summary->all.count += packets->unstored_calls;
    summary->all.dropped += packets->unstored_calls;
}

void summary_sort(struct summary *summary)
{
    totals_sort(&summary->calls);
    totals_sort(&summary->errors);
    totals_sort(&summary->kernels);
    totals_sort(&summary->copies);
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < process_count(summary); i++) {
        free(process_at(summary, i)->path);
        buffer_free(&process_at(summary, i)->devices);
    }
    buffer_free(&summary->processes);
    totals_free(&summary->calls);
    totals_free(&summary->errors);
    totals_free(&summary->kernels);
    totals_free(&summary->copies);
}
