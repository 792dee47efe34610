#include "base/settings/ranks.h"
#include "output/state/hang.h"
#include "output/state/top.h"
#include "output/text.h"
#include "reader/ring/rings.h"
#include "reader/totals.h"

#include <inttypes.h>
#include <math.h>

enum {
    FIGURES_WIDTH = 84,
    DETAIL_INDENT = 36,
    LEAST_NAME_WIDTH = 12
};

static struct short_text format_growth(double bytes_per_second)
{
    struct short_text out = {"-"};
    if (fabs(bytes_per_second) >= 1)
        snprintf(out.text, sizeof out.text, "%c%.20s/s", bytes_per_second < 0 ? '-' : '+',
                 format_bytes(totals_whole(fabs(bytes_per_second))).text);
    return out;
}

static struct short_text format_share(double share)
{
    struct short_text out = {"-"};
    if (share >= 0)
        snprintf(out.text, sizeof out.text, "%.0f%%", 100 * fmin(share, 1));
    return out;
}

static void end_line(FILE *out, const char *text, size_t columns, size_t used)
{
    print_clipped(out, text, max_u64(columns, used + LEAST_NAME_WIDTH) - used);
    fputc('\n', out);
}

static void print_figures(FILE *out, const struct watched *watched, size_t columns)
{
    const struct status *status = watched->status;
    const struct process_facts *facts = &status_process(status)->facts;
    double busiest = -1;
    for (size_t i = 0; i < MAX_DEVICES; i++)
        busiest = fmax(busiest, status->busy[i]);
    fprintf(out, "%7" PRIu64 " %5s %-3s %10s %10s %4s %9s %12s %6zu %7s  ", facts->pid,
            facts->rank == NO_RANK ? "-" : format_count((uint64_t)facts->rank).text,
            watched->is_recording ? "on" : "off",
            format_count(totals_whole(status->calls_per_second)).text,
            format_count(totals_whole(status->launches_per_second)).text,
            format_share(busiest).text, format_bytes(status->device_bytes).text,
            format_growth(status->bytes_per_second).text,
            BUFFER_COUNT(&status_process(status)->calls, struct call_in_flight),
            format_count(status->dropped).text);
    const char *slash = memrchr(facts->command, '/', strcspn(facts->command, " "));
    end_line(out, slash ? slash + 1 : facts->command, columns, FIGURES_WIDTH);
}

static void print_shares(FILE *out, const char *kind, const struct buffer *all, size_t rows,
                         size_t columns)
{
    size_t shown = 0;
    BUFFER_FOR_EACH(const struct status_row, row, all) {
        if (row->rate > 0 && shown++ < rows) {
            fprintf(out, "%11s %-9s %12s  ", "", kind, format_share(row->rate).text);
            end_line(out, row->name, columns, DETAIL_INDENT);
        }
    }
}

static void print_details(FILE *out, const struct status *status, size_t rows, size_t columns)
{
    const struct process_state *process = status_process(status);
    size_t shown = 0;
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls) {
        if (shown++ < rows) {
            fprintf(out, "%11s %-9s %12s  ", "", "in flight",
                    format_long_duration(age_ns(process, call->start_ns)).text);
            end_line(out, call->call, columns, DETAIL_INDENT);
        }
    }
    print_shares(out, "line", &status->lines, rows, columns);
    print_shares(out, "device", &status->work, rows, columns);
    shown = 0;
    BUFFER_FOR_EACH(const struct device_memory, device, status_devices(status))
        if (device->seconds_until_full >= 0 && shown++ < rows)
            fprintf(out, "%11s %-9s %12s  GPU %u\n", "", "full in",
                    format_long_duration(totals_whole(1e9 * device->seconds_until_full)).text,
                    device->device);
    BUFFER_FOR_EACH(const struct status_row, row, &status->holders) {
        if (shown++ < rows) {
            fprintf(out, "%10s%2s%-9s %12s  ", "", row->is_sampled ? ">=" : "",
                    format_bytes(row->bytes).text, format_growth(row->rate).text);
            end_line(out, row->name, columns, DETAIL_INDENT);
        }
    }
}

void top_print_text(FILE *out, const struct buffer *processes, struct top_layout layout)
{
    size_t count = BUFFER_COUNT(processes, struct watched);
    if (!count) {
        fputs("None of your processes is traced, with rings in ", out);
        print_plain(out, rings_folder());
        fputs(".\n", out);
        return;
    }
    // Each process keeps its own line before any gets details, of which there are four lists.
    size_t room = layout.lines > 1 + count ? (layout.lines - 1 - count) / count / 4 : 0;
    fputs("    PID  RANK REC    CALLS/S LAUNCHES/S BUSY    MEMORY       GROWTH FLIGHT DROPPED  "
          "COMMAND\n",
          out);
    size_t lines = 1;
    BUFFER_FOR_EACH(const struct watched, watched, processes) {
        if (++lines > layout.lines)
            break;
        print_figures(out, watched, layout.columns);
        print_details(out, watched->status, min_u64(layout.rows, room), layout.columns);
    }
}
