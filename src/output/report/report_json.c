#include "base/settings/ranks.h"
#include "output/json.h"
#include "output/report/report.h"
#include "reader/directions.h"

static void put_devices(struct json *json, const struct process_summary *process)
{
    json_rows(json, "devices");
    BUFFER_FOR_EACH(const struct device_facts, device, &process->facts.devices) {
        json_object(json, NULL);
        json_text(json, "name", device->name);
        json_number(json, "index", device->index);
        json_number(json, "memory_bytes", device->memory_bytes);
        json_text(json, "compute_capability", device->compute_capability);
        json_text(json, "pci_bus_id", device->pci_bus_id);
        print_device_time_json(json, process_device_time(process, device->index)
                                         ?: &(struct device_time){0});
        json_end(json);
    }
    json_end(json);
}

void report_print_processes_json(struct json *json, const struct summary *whole)
{
    json_rows(json, "processes");
    BUFFER_FOR_EACH(const struct process_summary, summary, &whole->processes) {
        const struct process_facts *process = &summary->facts;
        json_object(json, NULL);
        json_text(json, "path", process->path);
        json_flag(json, "complete", process->is_complete);
        json_text(json, "gpu_mode", process->gpu_mode);
        json_number(json, "format_version", process->format_version);
        json_number(json, "pid", process->pid);
        if (process->rank != NO_RANK)
            json_number(json, "rank", (uint64_t)process->rank);
        json_text(json, "ending", process_ending(process));
        json_text(json, "host", process->host);
        json_text(json, "command", process->command);
        json_number(json, "duration_ns", process->end_ns - process->start_ns);
        json_text(json, "driver_path", process->driver_path);
        json_number(json, "cuda_version", process->cuda_version);
        json_text(json, "left_out", process->left_out);
        json_flag(json, "unknown_pytorch", process->has_unknown_torch);
        json_number(json, "start_ns", process->start_ns);
        print_steps_json(json, summary);
        put_devices(json, summary);
        json_end(json);
    }
    json_end(json);
}

static void put_call(struct json *json, const struct total *row)
{
    json_number(json, "errors", row->errors);
    json_number(json, "total_ns", row->host_ns);
    json_number(json, "max_ns", row->longest_ns);
    json_number(json, "folded", row->folded);
    json_number(json, "dropped", row->dropped);
    json_number(json, "unrecorded", row->unrecorded);
    json_number(json, "unfinished", row->unfinished);
}

static void put_error(struct json *json, const struct total *row)
{
    json_text(json, "result", row->detail);
}

static void put_device_time(struct json *json, const struct total *row)
{
    json_number(json, "host_ns", row->host_ns);
    json_number(json, "total_ns", totals_whole(row->device_ns));
    json_number(json, "median_ns", row->median_ns);
    json_number(json, "p99_ns", row->p99_ns);
    json_flag(json, "estimated", row->untimed > 0);
    json_number_if(json, "error_ns", totals_whole(row->error_ns), !row->unbounded);
}

static void put_work(struct json *json, const struct total *row)
{
    json_number(json, "captured", row->captured);
    json_number(json, "dropped", row->dropped);
    json_number(json, "unrecorded", row->unrecorded);
    json_number(json, "in_graphs", row->in_graphs);
    json_number(json, "timed", row->timed);
    put_device_time(json, row);
}

static void put_copy(struct json *json, const struct total *row)
{
    put_work(json, row);
    json_number(json, "bytes", row->bytes);
    json_text_if_any(json, "resolved_direction", directions_text(row->directions).text);
}

static void put_range(struct json *json, const struct total *row)
{
    json_number(json, "operations", row->operations);
    json_number(json, "untimed", row->untimed);
    json_number(json, "host_median_ns", row->host_median_ns);
    json_number(json, "host_p99_ns", row->host_p99_ns);
    json_number(json, "host_max_ns", row->longest_ns);
    put_device_time(json, row);
}

static void put_callback(struct json *json, const struct total *row)
{
    json_number(json, "total_ns", row->host_ns);
    json_number(json, "max_ns", row->longest_ns);
}

static void put_table(struct json *json, const char *table, const char *name_key,
                      const struct totals *totals,
                      void (*put_rest)(struct json *, const struct total *))
{
    json_rows(json, table);
    for (size_t i = 0; i < totals_count(totals); i++) {
        const struct total *row = totals_at(totals, i);
        json_object(json, NULL);
        json_text(json, name_key, row->name);
        json_number(json, "count", row->count);
        put_rest(json, row);
        json_end(json);
    }
    json_end(json);
}

static void put_cost(struct json *json, const struct own_cost *cost)
{
    if (!cost_total_ns(cost))
        return;
    json_object(json, "cost");
    json_number(json, "total_ns", cost_total_ns(cost));
    json_number(json, KEY_WORKING, cost->working_ns);
    for (enum cost_kind kind = 0; kind < COST_KINDS; kind++)
        json_number(json, cost_key(kind), cost->ns[kind]);
    json_flag(json, KEY_PARTIAL, cost->is_partial);
    json_end(json);
}

void report_print_json(FILE *out, const struct summary *summary)
{
    struct json *json = &(struct json){.file = out};
    json_object(json, NULL);
    report_print_processes_json(json, summary);
    print_answers_json(json, summary);
    print_places_json(json, summary);
    put_table(json, "calls", "name", &summary->tables[TABLE_CALLS], put_call);
    put_table(json, "errors", "name", &summary->tables[TABLE_ERRORS], put_error);
    put_table(json, "kernels", "name", &summary->tables[TABLE_KERNELS], put_work);
    put_table(json, "copies", "direction", &summary->tables[TABLE_COPIES], put_copy);
    put_table(json, "other_work", "name", &summary->tables[TABLE_OTHER_WORK], put_work);
    put_table(json, "ranges", "name", &summary->tables[TABLE_RANGES], put_range);
    put_table(json, "callbacks", "name", &summary->tables[TABLE_CALLBACKS], put_callback);
    put_cost(json, &summary->grand.cost);
    json_number(json, "total_calls", summary->grand.all.count);
    json_number(json, "expected_errors", summary->grand.all.expected);
    json_number(json, "folded", summary->grand.all.folded);
    json_number(json, "dropped", summary->grand.all.dropped);
    json_number(json, "unrecorded", summary->grand.all.unrecorded);
    json_number(json, "dropped_events", summary->grand.dropped_events);
    json_number(json, "peak_bytes", summary->grand.peak_bytes);
    json_number(json, "leaked_bytes", summary->grand.unfreed_bytes);
    json_number(json, "kept_bytes", summary->grand.kept_bytes);
    json_number(json, "memory_errors", summary->grand.memory_errors);
    json_number(json, "folded_changes", summary->grand.folded_changes);
    json_number(json, "shared_rows", summary_shared_rows(summary));
    json_number(json, "unstored", summary->grand.unstored);
    json_number(json, "unfinished", summary->grand.all.unfinished);
    json_end(json);
}
