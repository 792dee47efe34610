// The report's opening: what was traced, and what the trace lacks.
#include "base/settings/ranks.h"
#include "output/report/places.h"
#include "output/report/report.h"
#include "output/terminal.h"
#include "output/text.h"

#include <inttypes.h>

enum {
    COMMAND_WIDTH = 180,
    PROCESSES_SHOWN = 4,
    LEAST_COST_ONE_IN = 20
};

void print_process_heading(FILE *out, const struct process_facts *process)
{
    const char *ending = process_ending(process);
    const char *state = strcmp(ending, ENDING_RUNNING) == 0
                            ? "still running"
                            : (process->is_complete ? ending : "incomplete");
    // A path stays in one piece, so that it can be copied.
    fputs("Trace    ", out);
    print_plain(out, process->path);
    if (!process_has_exited(process)) {
        fputs(" (", out);
        print_plain(out, state);
        fputc(')', out);
    }
    fputc('\n', out);
    print_wrapped(out, "Command  ", "%.*s%s", COMMAND_WIDTH, process->command,
                  strlen(process->command) > COMMAND_WIDTH ? "..." : "");
    char rank[32] = "", from[64] = "";
    if (process->rank != NO_RANK)
        snprintf(rank, sizeof rank, ", rank %" PRId64, process->rank);
    if (process->recorded_from_ns > process->start_ns)
        snprintf(from, sizeof from, ", with calls from %s on",
                 format_long_duration(process->recorded_from_ns - process->start_ns).text);
    print_wrapped(out, "Process  ", "%" PRIu64 " on %s%s, traced for %s%s", process->pid,
                  process->host, rank,
                  format_long_duration(process->end_ns - process->start_ns).text, from);
}

static void print_process(FILE *out, const struct process_summary *process)
{
    const struct process_facts *facts = &process->facts;
    print_process_heading(out, facts);
    if (facts->driver_path[0])
        print_wrapped(out, "Driver   ", "CUDA %s, %s",
                      format_cuda_version(facts->cuda_version).text, facts->driver_path);
    if (facts->left_out[0])
        print_wrapped(out, "         ", "Left out, because this driver is too old: %s",
                      facts->left_out);
    BUFFER_FOR_EACH(const struct device_facts, device, &facts->devices) {
        const struct device_time *time = process_device_time(process, device->index);
        char busy[100] = "";
        double percent = time ? 100 / (double)max_u64(time->usage.span_ns, 1) : 0;
        if (time)
            snprintf(busy, sizeof busy, ", busy %s%.1f%% (+/- %.1f)",
                     time->is_estimate ? "an estimated " : "",
                     percent * (double)usage_busy_ns(&time->usage),
                     percent * (double)time->busy_error_ns);
        uint64_t others = time ? time->stay.others : 0;
        char shared[64] = "";
        if (others)
            snprintf(shared, sizeof shared, ", shared with %" PRIu64 " other process%s", others,
                     others > 1 ? "es" : "");
        print_wrapped(out, "Device   ", "%" PRIu64 ": %s, %s%s%s", device->index, device->name,
                      format_bytes(device->memory_bytes).text, busy, shared);
    }
}

static void print_count(FILE *out, uint64_t count, const char *rest)
{
    if (count)
        print_wrapped(out, "", "%s %s", format_count(count).text, rest);
}

static void print_losses(FILE *out, const struct grand_totals *grand)
{
    const struct total *all = &grand->all;
    if (all->dropped > grand->unstored)
        print_wrapped(out, "",
                      "Dropped calls are counted, but have no times or sizes. CUTRACE_CALLS=all "
                      "waits for the writer instead.");
    print_count(out, all->unrecorded,
                "calls came while recording was off, or in segments that are gone. They are in the "
                "counts and the host's times, but not in the device's.");
    print_count(out, grand->unstored,
                "dropped calls could not be written, and are in no table below.");
    print_count(out, grand->dropped_events,
                "device slices, callbacks, flows or ranges were dropped.");
    print_count(out, grand->folded_changes,
                "changes of memory were folded into exact sums, so the peak may be too low.");
    print_count(out, all->unfinished, "never returned; `cutrace dump` shows them.");
}

// Without much work, a share of it would only alarm.
static void print_cost(FILE *out, const struct own_cost *cost)
{
#define X(name, key, words) words,
    static const char *const purposes[] = {COSTS(X)};
#undef X
    uint64_t total_ns = cost_total_ns(cost);
    if (!total_ns)
        return;
    struct buffer text = {0};
    if (cost->working_ns > total_ns)
        buffer_printf(&text, ", %.1f%% of the %s of work",
                      100 * (double)total_ns / (double)cost->working_ns,
                      format_duration(cost->working_ns).text);
    const char *separator = ": ";
    for (size_t kind = 0; kind < COST_KINDS; kind++) {
        if (cost->ns[kind] <= total_ns / LEAST_COST_ONE_IN)
            continue;
        buffer_printf(&text, "%s%s for %s", separator, format_duration(cost->ns[kind]).text,
                      purposes[kind]);
        separator = ", ";
    }
    print_wrapped(out, "Cost     ", "cutrace added %s %s%.*s.",
                  cost->is_partial ? "more than" : "roughly", format_duration(total_ns).text,
                  (int)text.size, (const char *)text.data);
    buffer_free(&text);
}

void report_print_text(FILE *out, const struct summary *summary, size_t rows)
{
    size_t count = BUFFER_COUNT(&summary->processes, struct process_summary);
    size_t shown = count <= PROCESSES_SHOWN ? count : 1;
    for (size_t i = 0; i < shown; i++) {
        print_process(out, &BUFFER_ITEMS(&summary->processes, struct process_summary)[i]);
        fputs(count > 1 ? "\n" : "", out);
    }
    if (count > shown)
        print_wrapped(out, "", "...and %zu more processes. The figures below cover all %zu.",
                      count - shown, count);
    const struct grand_totals *grand = &summary->grand;
    print_wrapped(out, "Calls    ", "%s calls: %s failed, %s folded%s, %s dropped",
                  format_count(grand->all.count).text,
                  format_count(grand->all.errors - grand->all.expected).text,
                  format_count(grand->all.folded).text,
                  grand->all.folded ? " (chatty getters, only counted)" : "",
                  format_count(grand->all.dropped).text);
    if (grand->peak_bytes || grand->unfreed_bytes || grand->memory_errors)
        print_wrapped(
            out, "Memory   ",
            "%s on devices at the peak, %s never freed%s, %s errors. `cutrace leaks` says where.",
            format_bytes(grand->peak_bytes).text,
            format_bytes(grand->unfreed_bytes - grand->kept_bytes).text,
            grand->kept_bytes ? " outside pools and libraries" : "",
            format_count(grand->memory_errors).text);
    print_losses(out, grand);
    print_cost(out, &grand->cost);
    print_sharing(out, summary->shared_ns);
    report_print_answers(out, summary, rows);
    report_print_communicators(out, summary, rows);
    report_print_places(out, summary, rows);
    report_print_tables(out, summary, rows);
}
