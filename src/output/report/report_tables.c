#include "output/report/report.h"
#include "output/table.h"
#include "output/terminal.h"
#include "reader/directions.h"

#include <stdlib.h>

static struct table_row call_row(const struct total *row)
{
    uint64_t timed = row->count - row->folded - row->dropped;
    return (struct table_row){
        .cells = {format_count(row->count), format_count(row->errors - row->expected),
                  format_count(row->folded), format_duration(row->host_ns),
                  timed ? format_duration(row->host_ns / timed) : cell_printf("-"),
                  format_duration(row->longest_ns)}};
}

static struct table_row error_row(const struct total *row)
{
    return (struct table_row){.cells = {format_count(row->count)}};
}

// After three cells, whose meaning differs from table to table.
static struct table_row with_device_time(const struct total *row, struct table_row cells)
{
    const struct short_text times[] = {
        cell_printf("%s%s", row->untimed ? "~" : "",
                    format_duration(totals_whole(row->device_ns)).text),
        row->unbounded ? cell_printf("?") : format_duration(totals_whole(row->error_ns)),
        format_duration(row->median_ns), format_duration(row->p99_ns)};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        cells.cells[3 + i] = total_has_device_time(row) && row->timed ? times[i] : cell_printf("-");
    // Its timings may all be in an earlier segment.
    for (size_t i = 0; i < 2 && !row->timed && row->device_ns > 0; i++)
        cells.cells[3 + i] = times[i];
    cells.cells[3 + COUNT_OF(times)] = format_bytes(row->bytes);
    return cells;
}

static struct table_row work_row(const struct total *row)
{
    return with_device_time(
        row, (struct table_row){.cells = {format_count(row->count + row->in_graphs),
                                          format_count(row->captured), format_count(row->timed)}});
}

static struct table_row range_row(const struct total *row)
{
    return with_device_time(
        row, (struct table_row){.cells = {format_count(row->count), format_duration(row->host_ns),
                                          format_count(row->operations)}});
}

static struct table_row callback_row(const struct total *row)
{
    return (struct table_row){.cells = {format_count(row->count), format_duration(row->host_ns),
                                        format_duration(row->longest_ns)}};
}

// clang-format off
#define TIME_COLUMNS {"Total", 0}, {"+/-", 3}, {"Median", 1}, {"p99", 5}
#define WORK_COLUMNS {"Count", 0}, {"Captured", 2}, {"Timed", 4}, TIME_COLUMNS
// clang-format on

static const struct layout {
    const char *heading, *name_title;
    struct table_row (*make_row)(const struct total *row);
    struct column columns[MAX_COLUMNS + 1];
} layouts[TABLE_COUNT] = {
    {"Calls, by time on the host",
     "Call",
     call_row,
     {{"Count", 0}, {"Errors", 1}, {"Folded", 2}, {"Total", 0}, {"Mean", 3}, {"Longest", 4}}},
    {"Errors", "Call and result", error_row, {{"Count", 0}}},
    {"Kernels, by time on the device", "Kernel", work_row, {WORK_COLUMNS}},
    {"Copies (H host, D device, A array, U unified address)",
     "Direction",
     work_row,
     {WORK_COLUMNS, {"Bytes", 0}}},
    {"Graph launches and memsets", "Work", work_row, {WORK_COLUMNS}},
    {"NVTX ranges, by the device time of the work launched in them",
     "Range",
     range_row,
     {{"Count", 0}, {"Host time", 0}, {"Operations", 4}, TIME_COLUMNS}},
    {"Stream callbacks", "Function", callback_row, {{"Count", 0}, {"Total", 0}, {"Longest", 1}}},
};

static void print_range_times(FILE *out, const struct totals *ranges, size_t rows)
{
    static const struct column columns[] = {
        {"Count", 0}, {"Median", 0}, {"p99", 0}, {"Longest", 0}, {0}};
    struct text_table table = {columns, .name_title = "Range"};
    size_t count = 0;
    BUFFER_FOR_EACH(const struct total, row, &ranges->rows)
        if (row->count > 1 && count++ < rows)
            table_add(&table,
                      &(struct table_row){
                          {format_count(row->count), format_duration(row->host_median_ns),
                           format_duration(row->host_p99_ns), format_duration(row->longest_ns)},
                          .name = row->name});
    if (!count)
        return;
    fputc('\n', out);
    print_heading(out, "The same ranges, by each one's time on the host");
    table_print(out, &table);
}

void report_print_tables(FILE *out, const struct summary *summary, size_t rows)
{
    bool has_estimates = false, has_captures = false, has_unbounded = false;
    struct directions_text *resolved =
        must_have(calloc(totals_count(&summary->tables[TABLE_COPIES]) + 1, sizeof *resolved));
    for (const struct layout *layout = layouts; layout < layouts + TABLE_COUNT; layout++) {
        const struct totals *totals = &summary->tables[layout - layouts];
        size_t count = 0;
        struct text_table table = {layout->columns, .name_title = layout->name_title};
        bool is_of_copies = layout == &layouts[TABLE_COPIES];
        BUFFER_FOR_EACH(const struct total, total, &totals->rows) {
            if ((layout == &layouts[TABLE_ERRORS] && total->expected) ||
                !(total->count || total->captured || total->timed || total->in_graphs) ||
                count++ >= rows)
                continue;
            struct table_row row = layout->make_row(total);
            row.name = total->name;
            row.detail = total->detail;
            if (is_of_copies && total->directions & ~direction_bit(total->name)) {
                resolved[count - 1] = directions_text(total->directions);
                row.detail = resolved[count - 1].text;
            }
            table_add(&table, &row);
            has_estimates |= total->untimed && total->device_ns > 0;
            has_unbounded |= total->unbounded && total->device_ns > 0;
            has_captures |= total->captured > 0;
        }
        if (!count)
            continue;
        fputc('\n', out);
        print_heading(out, layout->heading);
        table_print(out, &table);
        if (count > rows)
            print_wrapped(out, "  ", "...and %zu more (`cutrace report --top 0` shows all)",
                          count - rows);
        if (layout == &layouts[TABLE_RANGES])
            print_range_times(out, totals, rows);
    }
    free(resolved);
    fputs(has_estimates || has_captures ? "\n" : "", out);
    if (has_estimates)
        print_wrapped(out, "",
                      "Counts are exact. In a row with ~, times are estimates from the operations "
                      "that were timed.");
    if (has_unbounded)
        print_wrapped(out, "",
                      "A total with ? has no bound: some shape of it was never timed. "
                      "CUTRACE_GPU=all times every one outside graphs.");
    if (summary_shared_rows(summary))
        print_wrapped(out, "",
                      "There were too many names to keep apart, so the later ones share rows.");
    if (has_captures)
        print_wrapped(out, "",
                      "Captured work went into a graph, and ran only as part of its launches.");
}
