#include "analysis/model/totals.h"
#include "output/json.h"
#include "output/state/leaks.h"

#include <inttypes.h>

// Every object starts with these. `separator` becomes a comma.
static void open_row(FILE *out, const char **separator, const struct leak *leak)
{
    fprintf(out, "%s\n{\"kind\": \"%s\"", *separator, kind_name(leak->kind));
    *separator = ",";
    json_text(out, "call", leak->call);
    json_text(out, "owner", leak->owner.name);
}

static void close_row(FILE *out, const struct leak *leak)
{
    if (leak->suppressed_by)
        json_text(out, "suppressed_by", leak->suppressed_by);
    json_stack(out, "stack", leak->stack);
    fputc('}', out);
}

static void print_leaks(FILE *out, const char *key, const struct buffer *rows, bool are_suppressed)
{
    const char *separator = "";
    fprintf(out, ", \"%s\": [", key);
    BUFFER_FOR_EACH(const struct leak, leak, rows) {
        if ((leak->suppressed_by != NULL) != are_suppressed)
            continue;
        open_row(out, &separator, leak);
        json_number(out, "bytes", leak->amount.all.bytes);
        json_number(out, "count", leak->amount.all.count);
        json_flag(out, "counted", kind_class(leak->kind) == CLASS_MEMORY);
        json_flag(out, "kept", leak->is_kept);
        json_flag(out, "growing", leak->is_growing);
        json_text(out, "released_by", leak_released_by(leak));
        json_number(out, "context_bytes", leak->amount.by_context.bytes);
        json_number(out, "exit_bytes", leak->amount.by_exit.bytes);
        fputs(", \"devices\": [", out);
        for (uint64_t rest = leak->devices; rest; rest &= rest - 1)
            fprintf(out, "%s%d", rest == leak->devices ? "" : ", ", __builtin_ctzll(rest));
        fputc(']', out);
        close_row(out, leak);
    }
    fputc(']', out);
}

static void print_place(FILE *out, const struct process_memory *process, unsigned device)
{
    json_number(out, "pid", process->facts.pid);
    json_number_if(out, "device", device, device != DEVICE_NONE);
}

static void print_growth(FILE *out, const struct leak_report *report)
{
    const char *separator = "";
    fputs(",\n\"growth\": [", out);
    BUFFER_FOR_EACH(const struct rising, rising, &report->leaks.risings) {
        const struct process_memory *process = report_process(report, rising->process);
        bool is_handle = kind_class(rising->leak.kind) == CLASS_HANDLE;
        open_row(out, &separator, &rising->leak);
        print_place(out, process, rising->device);
        fprintf(out, ", \"%s_per_second\": %.6g", is_handle ? "count" : "bytes",
                rising->growth.per_second);
        json_number(out, "since_ns", since_start(process, rising->growth.since_ns));
        close_row(out, &rising->leak);
    }
    fputc(']', out);
}

static void print_incidents(FILE *out, const struct leak_report *report, bool are_lacks)
{
    const char *separator = "";
    fprintf(out, ",\n\"%s\": [", are_lacks ? "out_of_memory" : "errors");
    BUFFER_FOR_EACH(const struct incident, incident, &report->leaks.incidents) {
        if ((incident->leak.kind == KIND_out_of_memory) != are_lacks)
            continue;
        const struct process_memory *process = report_process(report, incident->process);
        const struct occurrence *latest = &incident->latest;
        const struct leak *allocation = &incident->allocation;
        open_row(out, &separator, &incident->leak);
        print_place(out, process, incident->device);
        json_number(out, "count", incident->leak.amount.all.count);
        json_number(out, "time_ns", since_start(process, latest->time_ns));
        if (are_lacks) {
            json_number_if(out, "requested_bytes", latest->bytes, latest->bytes);
            json_number_if(out, "used_bytes", latest->used, latest->capacity);
            print_leaks(out, "holders", &incident->holders, false);
        } else {
            fprintf(out, ", \"address\": \"0x%" PRIx64 "\"", latest->address);
            json_flag(out, "after_teardown", incident->was_torn_down);
            json_text(out, "allocation_kind",
                      allocation->stack ? kind_name(allocation->kind) : NULL);
            json_stack(out, "allocation_stack", allocation->stack);
            json_stack(out, "first_free_stack", incident->first_free);
        }
        close_row(out, &incident->leak);
    }
    fputc(']', out);
}

static void print_device(FILE *out, const struct device_memory *device)
{
    fprintf(out, "{\"device\": %u", device->device);
    json_number_if(out, "capacity_bytes", device->usage.capacity, device->usage.capacity);
    json_number_if(out, "used_bytes", device->usage.used, device->usage.used);
    json_number_if(out, "unexplained_bytes", device->usage.unexplained, device->usage.used);
    json_number_if(out, "cache_bytes", device->cache_bytes, device->has_cache);
    json_number(out, "tensor_bytes", device->tensor_bytes);
    json_number(out, "bytes_per_second", totals_whole(device->bytes_per_second));
    json_number_if(out, "full_in_ns", totals_whole(device->seconds_until_full * 1e9),
                   device->seconds_until_full >= 0);
    fputc('}', out);
}

static void print_process(FILE *out, const struct process_memory *process)
{
    fprintf(out, "\n{\"pid\": %" PRIu64, process->facts.pid);
    json_text(out, "path", process->facts.path);
    json_flag(out, "complete", process->facts.is_complete);
    json_text(out, "unknown_python", process->unknown_python);
    json_number(out, "peak_bytes", process->allocations.peak_bytes);
    json_number(out, "peak_ns", since_start(process, process->allocations.peak_ns));
    json_number(out, "tensor_peak_bytes", process->tensors.peak_bytes);
    json_number(out, "tensor_peak_ns", since_start(process, process->tensors.peak_ns));
    fputs(", \"devices\": [", out);
    BUFFER_FOR_EACH(const struct device_memory, device, &process->devices) {
        fputs((const uint8_t *)device == process->devices.data ? "" : ", ", out);
        print_device(out, device);
    }
    fputs("], \"jumps\": [", out);
    for (size_t i = 0; i < process->jump_count; i++) {
        const struct memory_jump *jump = &process->jumps[i];
        fprintf(out, "%s{\"device\": %u, \"bytes\": %" PRId64, i ? ", " : "", jump->device,
                jump->bytes);
        json_number(out, "time_ns", since_start(process, jump->time_ns));
        json_text(out, "cause", jump->cause);
        fputc('}', out);
    }
    fputs("]}", out);
}

void leaks_print_json(FILE *out, const struct leak_report *report)
{
    const struct leaks *leaks = &report->leaks;
    fprintf(out, "{\"leaked_bytes\": %" PRIu64, report->totals.leaked.bytes);
    json_number(out, "kept_bytes", report->totals.kept.bytes);
    json_number(out, "suppressed_bytes", report->totals.suppressed_bytes);
    json_number(out, "folded_changes", leaks->folded_changes);
    json_number(out, "lost_objects", leaks->lost_objects);
    print_leaks(out, "leaks", &leaks->rows, false);
    print_leaks(out, "suppressed", &leaks->rows, true);
    print_growth(out, report);
    print_incidents(out, report, false);
    print_incidents(out, report, true);
    fputs(",\n\"processes\": [", out);
    for (size_t i = 0; i < BUFFER_COUNT(&leaks->processes, struct process_memory); i++) {
        fputs(i ? "," : "", out);
        print_process(out, report_process(report, i));
    }
    fputs("]}\n", out);
}
