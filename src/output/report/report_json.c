#include "base/settings/ranks.h"
#include "output/json.h"
#include "output/report/report.h"
#include "output/text.h"

#include <inttypes.h>

// Unlike json_text(), this leaves an empty text as it is, which the report's readers rely on.
static void put_text(FILE *out, const char *key, const char *text)
{
    fprintf(out, ", \"%s\": ", key);
    print_json(out, text);
}

static void open_row(FILE *out, size_t position, const char *key, const char *text)
{
    fprintf(out, "%s\n    {\"%s\": ", position ? "," : "", key);
    print_json(out, text);
}

static void put_devices(FILE *out, const struct process_summary *process)
{
    const struct buffer *devices = &process->facts.devices;
    fputs(", \"devices\": [", out);
    for (size_t i = 0; i < BUFFER_COUNT(devices, struct device_facts); i++) {
        const struct device_facts *device = &BUFFER_ITEMS(devices, struct device_facts)[i];
        open_row(out, i, "name", device->name);
        json_number(out, "index", device->index);
        json_number(out, "memory_bytes", device->memory_bytes);
        put_text(out, "compute_capability", device->compute_capability);
        put_text(out, "pci_bus_id", device->pci_bus_id);
        print_device_time_json(out, process_device_time(process, device->index)
                                        ?: &(struct device_time){0});
        fputc('}', out);
    }
    fputc(']', out);
}

void report_print_processes_json(FILE *out, const struct summary *whole)
{
    const struct buffer *processes = &whole->processes;
    fputs("  \"processes\": [", out);
    for (size_t i = 0; i < BUFFER_COUNT(processes, struct process_summary); i++) {
        const struct process_summary *summary = &BUFFER_ITEMS(processes, struct process_summary)[i];
        const struct process_facts *process = &summary->facts;
        open_row(out, i, "path", process->path);
        json_flag(out, "complete", process->is_complete);
        put_text(out, "gpu_mode", process->gpu_mode);
        json_number(out, "format_version", process->format_version);
        json_number(out, "pid", process->pid);
        if (process->rank != NO_RANK)
            json_number(out, "rank", (uint64_t)process->rank);
        put_text(out, "ending", process_ending(process));
        put_text(out, "host", process->host);
        put_text(out, "command", process->command);
        json_number(out, "duration_ns", process->end_ns - process->start_ns);
        put_text(out, "driver_path", process->driver_path);
        json_number(out, "cuda_version", process->cuda_version);
        put_text(out, "left_out", process->left_out);
        json_number(out, "start_ns", process->start_ns);
        print_steps_json(out, summary);
        put_devices(out, summary);
        fputc('}', out);
    }
    fputs("],\n", out);
}

static void put_call(FILE *out, const struct total *row)
{
    json_number(out, "errors", row->errors);
    json_number(out, "total_ns", row->host_ns);
    json_number(out, "max_ns", row->longest_ns);
    json_number(out, "folded", row->folded);
    json_number(out, "dropped", row->dropped);
    json_number(out, "unrecorded", row->unrecorded);
    json_number(out, "unfinished", row->unfinished);
}

static void put_error(FILE *out, const struct total *row)
{
    put_text(out, "result", row->detail);
}

static void put_device_time(FILE *out, const struct total *row)
{
    json_number(out, "host_ns", row->host_ns);
    json_number(out, "total_ns", totals_whole(row->device_ns));
    json_number(out, "median_ns", row->median_ns);
    json_number(out, "p99_ns", row->p99_ns);
    json_flag(out, "estimated", row->untimed > 0);
    if (total_has_device_time(row))
        json_number(out, "error_ns", totals_whole(row->error_ns));
    else
        fputs(", \"error_ns\": null", out);
}

static void put_work(FILE *out, const struct total *row)
{
    json_number(out, "captured", row->captured);
    json_number(out, "dropped", row->dropped);
    json_number(out, "unrecorded", row->unrecorded);
    json_number(out, "in_graphs", row->in_graphs);
    json_number(out, "timed", row->timed);
    put_device_time(out, row);
}

static void put_copy(FILE *out, const struct total *row)
{
    put_work(out, row);
    json_number(out, "bytes", row->bytes);
}

static void put_range(FILE *out, const struct total *row)
{
    json_number(out, "operations", row->operations);
    json_number(out, "untimed", row->untimed);
    put_device_time(out, row);
}

static void put_callback(FILE *out, const struct total *row)
{
    json_number(out, "total_ns", row->host_ns);
    json_number(out, "max_ns", row->longest_ns);
}

static void put_table(FILE *out, const char *table, const char *name_key,
                      const struct totals *totals, void (*put_rest)(FILE *, const struct total *))
{
    fprintf(out, "  \"%s\": [", table);
    for (size_t i = 0; i < totals_count(totals); i++) {
        const struct total *row = totals_at(totals, i);
        open_row(out, i, name_key, row->name);
        json_number(out, "count", row->count);
        put_rest(out, row);
        fputc('}', out);
    }
    fputs("],\n", out);
}

void report_print_json(FILE *out, const struct summary *summary)
{
    fputs("{\n", out);
    report_print_processes_json(out, summary);
    print_answers_json(out, summary);
    put_table(out, "calls", "name", &summary->tables[TABLE_CALLS], put_call);
    put_table(out, "errors", "name", &summary->tables[TABLE_ERRORS], put_error);
    put_table(out, "kernels", "name", &summary->tables[TABLE_KERNELS], put_work);
    put_table(out, "copies", "direction", &summary->tables[TABLE_COPIES], put_copy);
    put_table(out, "other_work", "name", &summary->tables[TABLE_OTHER_WORK], put_work);
    put_table(out, "ranges", "name", &summary->tables[TABLE_RANGES], put_range);
    put_table(out, "callbacks", "name", &summary->tables[TABLE_CALLBACKS], put_callback);
    fprintf(out, "  \"total_calls\": %" PRIu64, summary->grand.all.count);
    json_number(out, "folded", summary->grand.all.folded);
    json_number(out, "dropped", summary->grand.all.dropped);
    json_number(out, "unrecorded", summary->grand.all.unrecorded);
    json_number(out, "dropped_events", summary->grand.dropped_events);
    json_number(out, "peak_bytes", summary->grand.peak_bytes);
    json_number(out, "leaked_bytes", summary->grand.unfreed_bytes);
    json_number(out, "memory_errors", summary->grand.memory_errors);
    json_number(out, "folded_changes", summary->grand.folded_changes);
    json_number(out, "unstored", summary->grand.unstored);
    json_number(out, "unfinished", summary->grand.all.unfinished);
    fputs("\n}\n", out);
}
