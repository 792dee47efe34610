#include "base/ranks.h"
#include "cli/report.h"
#include "cli/text.h"

#include <inttypes.h>

enum {
    NAME_WIDTH = 100,
    PROCESSES_SHOWN = 4
};

void print_process_heading(FILE *out, const struct process_facts *process)
{
    fputs("Trace    ", out);
    print_plain(out, process->path);
    const char *ending = process_ending(process);
    if (!process_has_exited(process)) {
        fputs(" (", out);
        print_plain(out, strcmp(ending, ENDING_RUNNING) == 0
                             ? "still running"
                             : (process->is_complete ? ending : "incomplete"));
        fputc(')', out);
    }
    fputs("\nCommand  ", out);
    print_clipped(out, process->command, NAME_WIDTH);
    fprintf(out, "\nProcess  %" PRIu64 " on ", process->pid);
    print_plain(out, process->host);
    if (process->rank != NO_RANK)
        fprintf(out, ", rank %" PRId64, process->rank);
    fprintf(out, ", traced for %s", format_long_duration(process->end_ns - process->start_ns).text);
    if (process->recorded_from_ns > process->start_ns)
        fprintf(out, ", with calls from %s on",
                format_long_duration(process->recorded_from_ns - process->start_ns).text);
    fputc('\n', out);
}

static void print_process(FILE *out, const struct process_facts *process)
{
    print_process_heading(out, process);
    if (process->driver_path[0]) {
        fprintf(out, "Driver   CUDA %s, ", format_cuda_version(process->cuda_version).text);
        print_plain(out, process->driver_path);
        fputc('\n', out);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&process->devices, struct device_facts); i++) {
        const struct device_facts *device =
            &BUFFER_ITEMS(&process->devices, struct device_facts)[i];
        fprintf(out, "Device   %" PRIu64 ": ", device->index);
        print_plain(out, device->name);
        fprintf(out, ", %s", format_bytes(device->memory_bytes).text);
        double percent = device->span_ns ? 100 / (double)device->span_ns : 0;
        if (device->span_ns)
            fprintf(out, ", busy %s%.1f%% (+/- %.1f) of the %s from its first work to its last",
                    device->is_estimate ? "an estimated " : "", percent * (double)device->busy_ns,
                    percent * (double)device->busy_error_ns, format_duration(device->span_ns).text);
        fputc('\n', out);
    }
    fputc('\n', out);
}

static void print_overview(FILE *out, const struct summary *summary)
{
    size_t count = BUFFER_COUNT(&summary->processes, struct process_facts);
    for (size_t i = 0; i < count && i < PROCESSES_SHOWN; i++)
        print_process(out, &BUFFER_ITEMS(&summary->processes, struct process_facts)[i]);
    if (count > PROCESSES_SHOWN)
        fprintf(out, "...and %zu more processes. The figures below cover all %zu.\n\n",
                count - PROCESSES_SHOWN, count);

    const struct total *all = &summary->all;
    fprintf(out, "%s calls: %s failed, %s folded, %s dropped\n", format_count(all->count).text,
            format_count(all->errors).text, format_count(all->folded).text,
            format_count(all->dropped).text);
    if (all->folded)
        fputs("Folded calls are chatty getters, counted but not timed.\n", out);
    if (all->dropped > summary->unstored)
        fputs("Dropped calls are counted, but have no times or sizes. CUTRACE_CALLS=all waits for "
              "the writer instead.\n",
              out);
    if (all->unrecorded)
        fprintf(out,
                "%s calls came while recording was off, or in segments that are gone. They are in "
                "the\ncounts and the host's times, but not in the device's.\n",
                format_count(all->unrecorded).text);
    if (summary->unstored)
        fprintf(out, "%s dropped calls could not be written, and are in no table below.\n",
                format_count(summary->unstored).text);
    if (summary->dropped_events)
        fprintf(out, "%s device slices, callbacks, flows or ranges were dropped.\n",
                format_count(summary->dropped_events).text);
    if (summary->memory.peak_bytes || summary->memory.unfreed_bytes || summary->memory.errors)
        fprintf(out,
                "Memory: %s at the peak, %s never freed, %s errors. `cutrace leaks` says where.\n",
                format_bytes(summary->memory.peak_bytes).text,
                format_bytes(summary->memory.unfreed_bytes).text,
                format_count(summary->memory.errors).text);
    if (summary->memory.folded_changes)
        fprintf(out,
                "%s changes of memory were folded into exact sums, so the peak may be too low.\n",
                format_count(summary->memory.folded_changes).text);
    if (all->unfinished)
        fprintf(out, "%s never returned; `cutrace dump` shows them.\n",
                format_count(all->unfinished).text);
}

static void print_call(FILE *out, const struct total *row)
{
    uint64_t timed = row->count - row->folded - row->dropped;
    fprintf(out, "%12s %8s %12s %9s %9s %9s  ", format_count(row->count).text,
            format_count(row->errors).text, format_count(row->folded).text,
            format_duration(row->host_ns).text,
            timed ? format_duration(row->host_ns / timed).text : "-",
            format_duration(row->longest_ns).text);
}

static void print_error(FILE *out, const struct total *row)
{
    fprintf(out, "%12s  ", format_count(row->count).text);
}

static void print_device_time(FILE *out, const struct total *row)
{
    if (!total_has_device_time(row) || !row->timed) {
        fprintf(out, "%10s %9s %9s %9s  ", "-", "-", "-", "-");
        return;
    }
    char total[40];
    snprintf(total, sizeof total, "%s%s", row->untimed ? "~" : "",
             format_duration(totals_whole(row->device_ns)).text);
    fprintf(out, "%10s %9s %9s %9s  ", total, format_duration(totals_whole(row->error_ns)).text,
            format_duration(row->median_ns).text, format_duration(row->p99_ns).text);
}

static void print_work(FILE *out, const struct total *row)
{
    fprintf(out, "%12s %9s %10s ", format_count(row->count + row->in_graphs).text,
            format_count(row->captured).text, format_count(row->timed).text);
    print_device_time(out, row);
}

static void print_copy(FILE *out, const struct total *row)
{
    print_work(out, row);
    fprintf(out, "%9s  ", format_bytes(row->bytes).text);
}

static void print_range(FILE *out, const struct total *row)
{
    fprintf(out, "%12s %9s %10s ", format_count(row->count).text,
            format_duration(row->host_ns).text, format_count(row->operations).text);
    print_device_time(out, row);
}

static void print_callback(FILE *out, const struct total *row)
{
    fprintf(out, "%12s %9s %9s  ", format_count(row->count).text,
            format_duration(row->host_ns).text, format_duration(row->longest_ns).text);
}

static void print_table(FILE *out, const struct totals *totals, size_t rows, const char *heading,
                        void (*print_figures)(FILE *, const struct total *))
{
    size_t count = totals_count(totals);
    if (count)
        fprintf(out, "\n%s\n", heading);
    for (size_t i = 0; i < count && i < rows; i++) {
        const struct total *row = totals_at(totals, i);
        print_figures(out, row);
        print_clipped(out, row->name, NAME_WIDTH);
        fputs(row->detail[0] ? ": " : "", out);
        print_plain(out, row->detail);
        fputc('\n', out);
    }
    if (count > rows)
        fprintf(out, "%12s  and %zu more (`cutrace report --top 0` shows all)\n", "...",
                count - rows);
}

void report_print_text(FILE *out, const struct summary *summary, size_t rows)
{
    print_overview(out, summary);
    print_table(out, &summary->calls, rows,
                "Calls, by time on the host\n"
                "       Count   Errors       Folded     Total      Mean   Longest  Call",
                print_call);
    print_table(out, &summary->errors, rows, "Errors\n       Count  Call and result", print_error);
#define WORK_COLUMNS "       Count  Captured      Timed      Total       +/-    Median       p99  "
    print_table(out, &summary->kernels, rows,
                "Kernels, by time on the device\n" WORK_COLUMNS "Kernel", print_work);
    print_table(out, &summary->copies, rows,
                "Copies (H host, D device, A array, U unified address)\n" WORK_COLUMNS
                "    Bytes  Direction",
                print_copy);
    print_table(out, &summary->other_work, rows, "Graph launches and memsets\n" WORK_COLUMNS "Work",
                print_work);
    print_table(out, &summary->ranges.table, rows,
                "NVTX ranges, by the device time of the work launched in them\n"
                "       Count Host time Operations      Total       +/-    Median       p99  Range",
                print_range);
    print_table(out, &summary->callbacks, rows,
                "Stream callbacks\n       Count     Total   Longest  Function", print_callback);
    if (summary->work.groups.size)
        fputs("\nCounts are exact. In a row with ~, times are estimates from the operations that "
              "were timed.\n"
              "Captured work went into a graph, and ran only as part of its launches.\n",
              out);
}
