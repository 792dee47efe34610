#include "analysis/memory/lacks.h"
#include "analysis/stacks/operators.h"
#include "output/json.h"
#include "output/stack_format.h"
#include "output/state/leaks.h"
#include "reader/totals.h"

// Every object starts with these.
static void open_row(struct json *json, const struct leak *leak)
{
    json_object(json, NULL);
    json_text(json, "kind", kind_name(leak->kind));
    json_text_if_any(json, "call", leak->call);
    json_text_if_any(json, "owner", leak->owner.name);
    json_text_if_any(json, "operator", operator_of(leak->stack).text);
    json_text(json, "layer", layer_name_of(leak->stack));
    json_flag(json, "rest", leak->is_rest);
}

static void close_row(struct json *json, const struct leak *leak)
{
    if (leak->suppressed_by)
        json_text_if_any(json, "suppressed_by", leak->suppressed_by);
    json_stack(json, "stack", leak->stack);
    json_end(json);
}

static void print_leaks(struct json *json, const char *key, const struct buffer *rows,
                        bool are_suppressed)
{
    json_rows(json, key);
    BUFFER_FOR_EACH(const struct leak, leak, rows) {
        if ((leak->suppressed_by != NULL) != are_suppressed)
            continue;
        open_row(json, leak);
        json_number(json, "bytes", leak->amount.all.bytes);
        json_number(json, "count", leak->is_rest ? 0 : leak->amount.all.count);
        json_flag(json, "sampled", leak->unsampled_bytes);
        json_number(json, "most_bytes", leak->amount.all.bytes + leak->unsampled_bytes);
        json_flag(json, "counted", kind_class(leak->kind) == CLASS_MEMORY);
        json_flag(json, "kept", leak->is_kept);
        json_flag(json, "pooled", leak->is_pooled);
        json_flag(json, "growing", leak->is_growing);
        json_text_if_any(json, "released_by", leak_released_by(leak));
        json_number(json, "context_bytes", leak->amount.by_context.bytes);
        json_number(json, "exit_bytes", leak->amount.by_exit.bytes);
        json_array(json, "devices");
        for (uint64_t rest = leak->devices; rest; rest &= rest - 1)
            json_signed(json, NULL, __builtin_ctzll(rest));
        json_end(json);
        close_row(json, leak);
    }
    json_end(json);
}

static void print_place(struct json *json, const struct process_memory *process, unsigned device)
{
    json_number(json, "pid", process->facts.pid);
    json_number_if(json, "device", device, device != DEVICE_NONE);
}

static void print_growth(struct json *json, const struct leak_report *report)
{
    json_rows(json, "growth");
    BUFFER_FOR_EACH(const struct rising, rising, &report->leaks.risings) {
        const struct process_memory *process = report_process(report, rising->process);
        bool is_handle = kind_class(rising->leak.kind) == CLASS_HANDLE;
        open_row(json, &rising->leak);
        print_place(json, process, rising->device);
        json_real(json, is_handle ? "count_per_second" : "bytes_per_second",
                  rising->growth.per_second, 6);
        json_flag(json, "sampled", rising_is_estimate(rising));
        json_real(json, "least_per_second", rising->least_per_second, 6);
        json_real(json, "most_per_second", rising->most_per_second, 6);
        if (rising->per_step > 0)
            json_real(json, "per_step", rising->per_step, 6);
        else
            json_null(json, "per_step");
        json_number_if(json, "block_bytes", rising->block_bytes, rising->block_bytes);
        json_number(json, "since_ns", since_start(process, rising->growth.since_ns));
        close_row(json, &rising->leak);
    }
    json_end(json);
}

static void print_lack(struct json *json, const struct incident *incident)
{
    const struct occurrence *then = &incident->latest;
    const struct lack *lack = &incident->lack;
    uint64_t largest = lack_largest_free(incident);
    json_text(json, "case", lack_case_names[lack->why]);
    json_flag(json, "limited", lack->is_limited);
    json_flag(json, "retry", lack->is_retry);
    json_number_if(json, "cache_bytes", then->pool_bytes, then->pool_bytes);
    json_number(json, "tensor_bytes", then->tensor_bytes);
    json_number(json, "unsampled_bytes", then->unsampled_bytes);
    json_number_if(json, "largest_free_bytes", largest - 1, largest);
    json_array(json, "pins");
    for (const struct pinning_line *pin = lack->pins; pin < lack->pins + lack->pin_count; pin++) {
        json_object(json, NULL);
        json_number(json, "bytes", pin->own_bytes);
        json_number(json, "free_bytes", pin->free_bytes);
        json_stack(json, "stack", pin->stack);
        json_end(json);
    }
    json_end(json);
}

static void print_incidents(struct json *json, const struct leak_report *report, bool are_lacks)
{
    json_rows(json, are_lacks ? "out_of_memory" : "errors");
    BUFFER_FOR_EACH(const struct incident, incident, &report->leaks.incidents) {
        if ((incident->leak.kind == KIND_out_of_memory) != are_lacks)
            continue;
        const struct process_memory *process = report_process(report, incident->process);
        const struct occurrence *latest = &incident->latest;
        const struct leak *allocation = &incident->allocation;
        open_row(json, &incident->leak);
        print_place(json, process, incident->device);
        json_number(json, "count", incident->leak.amount.all.count);
        json_number(json, "time_ns", since_start(process, latest->time_ns));
        if (are_lacks) {
            json_number_if(json, "requested_bytes", latest->bytes, latest->bytes);
            json_number_if(json, "used_bytes", latest->used, latest->capacity);
            print_lack(json, incident);
            print_leaks(json, "holders", &incident->holders, false);
        } else {
            json_address(json, "address", latest->address);
            json_flag(json, "after_teardown", incident->was_torn_down);
            json_text_if_any(json, "allocation_kind",
                             allocation->stack ? kind_name(allocation->kind) : NULL);
            json_stack(json, "allocation_stack", allocation->stack);
            json_stack(json, "first_free_stack", incident->first_free);
        }
        close_row(json, &incident->leak);
    }
    json_end(json);
}

static void print_device(struct json *json, const struct device_memory *device)
{
    json_object(json, NULL);
    json_number(json, "device", device->device);
    json_number_if(json, "capacity_bytes", device->usage.capacity, device->usage.capacity);
    json_number_if(json, "used_bytes", device->usage.used, device->usage.used);
    json_number_if(json, "unexplained_bytes", device->usage.unexplained, device->usage.used);
    json_number_if(json, "cache_bytes", device->cache_bytes, device->has_cache);
    json_number(json, "tensor_bytes", device->tensor_bytes);
    json_number(json, "unsampled_bytes", device->unsampled_bytes);
    json_number(json, "bytes_per_second", totals_whole(device->bytes_per_second));
    json_number_if(json, "full_in_ns", totals_whole(device->seconds_until_full * 1e9),
                   device->seconds_until_full >= 0);
    json_end(json);
}

static void print_process(struct json *json, const struct process_memory *process)
{
    json_object(json, NULL);
    json_number(json, "pid", process->facts.pid);
    json_text_if_any(json, "path", process->facts.path);
    json_flag(json, "complete", process->facts.is_complete);
    json_text_if_any(json, "unknown_python", process->unknown_python);
    json_text_if_any(json, "unknown_pool", process->unknown_pool);
    json_number(json, "peak_bytes", process->allocations.peak_bytes);
    json_number(json, "peak_ns", since_start(process, process->allocations.peak_ns));
    json_number(json, "tensor_peak_bytes", process->tensors.peak_bytes);
    json_number(json, "tensor_peak_ns", since_start(process, process->tensors.peak_ns));
    json_array(json, "devices");
    BUFFER_FOR_EACH(const struct device_memory, device, &process->devices)
        print_device(json, device);
    json_end(json);
    json_array(json, "jumps");
    for (size_t i = 0; i < process->jump_count; i++) {
        const struct memory_jump *jump = &process->jumps[i];
        json_object(json, NULL);
        json_number(json, "device", jump->device);
        json_signed(json, "bytes", jump->bytes);
        json_number(json, "time_ns", since_start(process, jump->time_ns));
        json_text_if_any(json, "cause", jump->cause);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

void leaks_print_json(FILE *out, const struct leak_report *report)
{
    struct json *json = &(struct json){.file = out};
    const struct leaks *leaks = &report->leaks;
    json_object(json, NULL);
    json_number(json, "leaked_bytes", report->totals.leaked.bytes);
    json_number(json, "kept_bytes", report->totals.kept.bytes);
    json_number(json, "pooled_bytes", report->totals.pooled_bytes);
    json_number(json, "suppressed_bytes", report->totals.suppressed_bytes);
    json_number(json, "folded_changes", leaks->folded_changes);
    json_number(json, "lost_objects", leaks->lost_objects);
    print_leaks(json, "leaks", &leaks->rows, false);
    print_leaks(json, "suppressed", &leaks->rows, true);
    print_growth(json, report);
    print_incidents(json, report, false);
    print_incidents(json, report, true);
    json_rows(json, "processes");
    for (size_t i = 0; i < BUFFER_COUNT(&leaks->processes, struct process_memory); i++)
        print_process(json, report_process(report, i));
    json_end(json);
    json_end(json);
}
