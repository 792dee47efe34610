#include "analysis/model/totals.h"
#include "base/settings/ranks.h"
#include "output/json.h"
#include "output/state/hang.h"
#include "output/state/top.h"

#include <inttypes.h>

static void print_rows(FILE *out, const struct status *status, size_t rows)
{
    fputs(", \"kernels\": [", out);
    for (size_t i = 0; i < BUFFER_COUNT(&status->work, struct status_row) && i < rows; i++) {
        const struct status_row *row = &BUFFER_ITEMS(&status->work, struct status_row)[i];
        fprintf(out, "%s{\"count\": %" PRIu64, i ? ", " : "", row->count);
        json_text(out, "name", row->name);
        json_number(out, "timed", row->timed);
        json_number_if(out, "total_ns", totals_whole(row_device_ns(row)), row->timed);
        fprintf(out, ", \"busy_share\": %.4f}", row->rate);
    }
    fputs("], \"stacks\": [", out);
    for (size_t i = 0; i < BUFFER_COUNT(&status->holders, struct status_row) && i < rows; i++) {
        const struct status_row *row = &BUFFER_ITEMS(&status->holders, struct status_row)[i];
        fprintf(out, "%s{\"bytes\": %" PRIu64, i ? ", " : "", row->bytes);
        json_number(out, "count", row->count);
        json_text(out, "kind", row->detail);
        json_text(out, "place", row->name);
        fprintf(out, ", \"bytes_per_second\": %.0f}", row->rate);
    }
    fputc(']', out);
}

void top_print_json(FILE *out, const struct buffer *processes, struct top_layout layout)
{
    fputs("{\"processes\": [", out);
    BUFFER_FOR_EACH(const struct watched, watched, processes) {
        const struct status *status = watched->status;
        const struct process_facts *facts = &status_process(status)->facts;
        fprintf(out, "%s\n{\"pid\": %" PRIu64, json_comma(watched, processes), facts->pid);
        json_number_if(out, "rank", (uint64_t)facts->rank, facts->rank != NO_RANK);
        json_text(out, "host", facts->host);
        json_text(out, "command", facts->command);
        json_text(out, "path", facts->path);
        json_flag(out, "recording", watched->is_recording);
        json_number(out, "calls", status->calls);
        json_number(out, "launches", status->launches);
        json_number(out, "errors", status->errors);
        json_number(out, "dropped", status->dropped);
        json_number(out, "device_bytes", status->device_bytes);
        fprintf(out,
                ", \"calls_per_second\": %.1f, \"launches_per_second\": %.1f, "
                "\"bytes_per_second\": %.0f, \"devices\": [",
                status->calls_per_second, status->launches_per_second, status->bytes_per_second);
        for (size_t i = 0, shown = 0; i < MAX_DEVICES; i++)
            if (status->busy[i] >= 0)
                fprintf(out, "%s{\"device\": %zu, \"busy_share\": %.4f}", shown++ ? ", " : "", i,
                        status->busy[i]);
        fputc(']', out);
        print_rows(out, status, layout.rows);
        hang_print_calls_json(out, status_process(status));
        fputc('}', out);
    }
    fputs("]}\n", out);
}
