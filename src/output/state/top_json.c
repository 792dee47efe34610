#include "base/settings/ranks.h"
#include "output/json.h"
#include "output/state/hang.h"
#include "output/state/top.h"
#include "reader/totals.h"

static void print_rows(struct json *json, const struct status *status, size_t rows)
{
    json_array(json, "kernels");
    for (size_t i = 0; i < BUFFER_COUNT(&status->work, struct status_row) && i < rows; i++) {
        const struct status_row *row = &BUFFER_ITEMS(&status->work, struct status_row)[i];
        json_object(json, NULL);
        json_number(json, "count", row->count);
        json_text_if_any(json, "name", row->name);
        json_number(json, "timed", row->timed);
        json_number_if(json, "total_ns", totals_whole(row_device_ns(row)), row->timed);
        json_fixed(json, "busy_share", row->rate, 4);
        json_end(json);
    }
    json_end(json);
    json_array(json, "lines");
    for (size_t i = 0; i < BUFFER_COUNT(&status->lines, struct status_row) && i < rows; i++) {
        const struct status_row *row = &BUFFER_ITEMS(&status->lines, struct status_row)[i];
        json_object(json, NULL);
        json_text(json, "place", row->name);
        json_fixed(json, "busy_share", row->rate, 4);
        json_end(json);
    }
    json_end(json);
    json_array(json, "stacks");
    for (size_t i = 0; i < BUFFER_COUNT(&status->holders, struct status_row) && i < rows; i++) {
        const struct status_row *row = &BUFFER_ITEMS(&status->holders, struct status_row)[i];
        json_object(json, NULL);
        json_number(json, "bytes", row->bytes);
        json_number(json, "count", row->count);
        json_text_if_any(json, "kind", row->detail);
        json_text_if_any(json, "place", row->name);
        json_flag(json, "sampled", row->is_sampled);
        json_fixed(json, "bytes_per_second", row->rate, 0);
        json_end(json);
    }
    json_end(json);
    json_array(json, "pools");
    BUFFER_FOR_EACH(const struct device_memory, device, status_devices(status)) {
        if (!device->has_cache && !device->tensor_bytes)
            continue;
        json_object(json, NULL);
        json_number(json, "device", device->device);
        json_number(json, "cache_bytes", device->cache_bytes);
        json_number(json, "tensor_bytes", device->tensor_bytes);
        json_number(json, "bytes_per_second", totals_whole(device->bytes_per_second));
        json_number_if(json, "full_in_ns", totals_whole(device->seconds_until_full * 1e9),
                       device->seconds_until_full >= 0);
        json_end(json);
    }
    json_end(json);
}

void top_print_json(FILE *out, const struct buffer *processes, struct top_layout layout)
{
    struct json *json = &(struct json){.file = out};
    json_object(json, NULL);
    json_rows(json, "processes");
    BUFFER_FOR_EACH(const struct watched, watched, processes) {
        const struct status *status = watched->status;
        const struct process_facts *facts = &status_process(status)->facts;
        json_object(json, NULL);
        json_number(json, "pid", facts->pid);
        json_number_if(json, "rank", (uint64_t)facts->rank, facts->rank != NO_RANK);
        json_text_if_any(json, "host", facts->host);
        json_text_if_any(json, "command", facts->command);
        json_text_if_any(json, "path", facts->path);
        json_flag(json, "recording", watched->is_recording);
        json_number(json, "calls", status->calls);
        json_number(json, "launches", status->launches);
        json_number(json, "errors", status->errors);
        json_number(json, "dropped", status->dropped);
        json_number(json, "device_bytes", status->device_bytes);
        json_fixed(json, "calls_per_second", status->calls_per_second, 1);
        json_fixed(json, "launches_per_second", status->launches_per_second, 1);
        json_fixed(json, "bytes_per_second", status->bytes_per_second, 0);
        json_array(json, "devices");
        for (size_t i = 0; i < MAX_DEVICES; i++) {
            if (status->busy[i] >= 0) {
                json_object(json, NULL);
                json_number(json, "device", i);
                json_fixed(json, "busy_share", status->busy[i], 4);
                json_end(json);
            }
        }
        json_end(json);
        print_rows(json, status, layout.rows);
        json_array(json, "collectives");
        BUFFER_FOR_EACH(const struct rank_totals, totals, &status_process(status)->rank.totals) {
            json_object(json, NULL);
            json_address(json, "communicator", totals->communicator);
            json_text(json, "name", collective_name(totals->kind));
            json_number(json, "count", totals->count);
            json_number(json, "bytes", totals->bytes);
            json_end(json);
        }
        json_end(json);
        hang_print_calls_json(json, status_process(status));
        json_end(json);
    }
    json_end(json);
    json_end(json);
}
