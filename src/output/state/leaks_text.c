#include "analysis/memory/lacks.h"
#include "analysis/stacks/operators.h"
#include "output/report/report.h"
#include "output/stack_format.h"
#include "output/state/leaks.h"
#include "output/table.h"
#include "output/terminal.h"
#include "output/text.h"
#include "reader/totals.h"

#include <inttypes.h>

enum {
    PROCESSES_SHOWN = 4,
    HOLDERS_SHOWN = 5,
    JUMPS_SHOWN = 6,
    INDENT = 13,
    LINE_WIDTH = 100
};

enum section {
    SECTION_MEMORY,
    SECTION_HANDLES,
    SECTION_POOLED,
    SECTION_KEPT,
    SECTION_NONE
};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_devices(FILE *out, uint64_t devices)
{
    for (uint64_t rest = devices; rest; rest &= rest - 1)
        fprintf(out, "%s%d", rest == devices ? " on GPU " : ", ", __builtin_ctzll(rest));
}

static void print_origin(FILE *out, const struct leak *leak)
{
    fputs(leak->call[0] ? ", from " : "", out);
    print_plain(out, leak->call);
    fputs(leak->call[0] && leak->owner.name[0] ? " in " : "", out);
    print_plain(out, leak->call[0] ? leak->owner.name : "");
    struct operator_name operator= operator_of(leak->stack);
    const char *layer = layer_name_of(leak->stack);
    fputs(operator.text[0] ? ", by " : "", out);
    print_plain(out, operator.text);
    fputs(layer ? ", in the layer " : "", out);
    print_plain(out, layer ?: "");
}

static void print_pid(FILE *out, const struct leak_report *report, size_t process)
{
    if (BUFFER_COUNT(&report->leaks.processes, struct process_memory) > 1)
        fprintf(out, " in process %" PRIu64, report_process(report, process)->facts.pid);
}

static void print_release(FILE *out, const struct leak *leak)
{
    const struct selection *amount = &leak->amount;
    const char *by = leak_released_by(leak);
    if (!by)
        return;
    if (strcmp(by, "mixed") != 0)
        fprintf(out, "; released only by %s",
                amount->by_exit.count ? "the process's exit" : "its context's teardown");
    else
        fprintf(out, "; %s released by a context's teardown, %s by the process's exit",
                format_count(amount->by_context.count).text,
                format_count(amount->by_exit.count).text);
}

static void print_leak(FILE *out, const struct leak_report *report, const struct leak *leak,
                       int extra_indent)
{
    enum kind_class class = kind_class(leak->kind);
    uint64_t count = leak->amount.all.count;
    if (class == CLASS_HANDLE)
        fprintf(out, "%*s  %s handle%s", 11 + extra_indent, format_count(count).text,
                kind_name(leak->kind), plural(count));
    else if (leak->is_rest)
        fprintf(out, "%*s  in tensors", 11 + extra_indent,
                format_bytes(leak->amount.all.bytes).text);
    else
        fprintf(out, "%*s  %s %s%s%s", 11 + extra_indent, format_bytes(leak->amount.all.bytes).text,
                format_count(count).text, kind_name(leak->kind),
                class == CLASS_MEMORY ? " allocation" : "", plural(count));
    if (leak->kind == KIND_tensor && !leak->is_rest && count > 1)
        fprintf(out, " of %s", format_bytes(leak->amount.all.bytes / count).text);
    print_devices(out, leak->devices);
    print_origin(out, leak);
    if (leak->unsampled_bytes)
        fprintf(out, "; sampled, so up to %s",
                format_bytes(leak->amount.all.bytes + leak->unsampled_bytes).text);
    print_release(out, leak);
    fputs(leak->is_growing ? "; growing\n" : "\n", out);
    print_stack_text(out, leak->stack, INDENT + extra_indent + 2, report->shows_whole_stacks);
}

static void print_rest(FILE *out, size_t count, size_t shown)
{
    if (count > shown)
        fprintf(out, "%11s  and %zu more (--top 0 shows all)\n", "...", count - shown);
}

static enum section section_of(const struct leak *leak)
{
    bool is_memory = kind_class(leak->kind) == CLASS_MEMORY;
    if (leak->suppressed_by || (leak->is_kept && !is_memory) || leak->is_cache)
        return SECTION_NONE;
    if (leak->is_kept)
        return leak->is_pooled ? SECTION_POOLED : SECTION_KEPT;
    return is_memory || leak->kind == KIND_tensor ? SECTION_MEMORY : SECTION_HANDLES;
}

static void print_section(FILE *out, const struct leak_report *report, enum section section,
                          const char *heading)
{
    size_t count = 0;
    BUFFER_FOR_EACH(const struct leak, leak, &report->leaks.rows) {
        if (section_of(leak) != section)
            continue;
        if (count++ == 0)
            fprintf(out, "\n%s\n", heading);
        if (count <= report->rows)
            print_leak(out, report, leak, 0);
    }
    print_rest(out, count, report->rows);
}

static struct short_text format_rate(double per_second, bool is_count)
{
    const char *unit = per_second >= (is_count ? 1 : 1024) ? "s" : "h";
    uint64_t amount = totals_whole(per_second * (*unit == 's' ? 1 : 3600));
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.26s/%s",
             (is_count ? format_count : format_bytes)(amount).text, unit);
    return out;
}

static void print_pace(FILE *out, const struct rising *rising)
{
    struct buffer text = {0};
    if (rising->per_step >= 1 && kind_class(rising->leak.kind) != CLASS_HANDLE)
        buffer_printf(&text, " About %s a step.",
                      format_bytes(totals_whole(rising->per_step)).text);
    if (rising->block_bytes)
        buffer_printf(&text, " In blocks of %s.", format_bytes(rising->block_bytes).text);
    if (rising_is_estimate(rising))
        buffer_printf(&text, " Sampled: between %s and %s.",
                      format_rate(rising->least_per_second, false).text,
                      format_rate(rising->most_per_second, false).text);
    if (text.size)
        fprintf(out, "%*s%s\n", INDENT - 1, "", (char *)text.data);
    buffer_free(&text);
}

static void print_growth(FILE *out, const struct leak_report *report)
{
    size_t count = 0;
    BUFFER_FOR_EACH(const struct rising, rising, &report->leaks.risings) {
        const struct leak *leak = &rising->leak;
        if (leak->suppressed_by || count++ >= report->rows)
            continue;
        bool is_handle = kind_class(leak->kind) == CLASS_HANDLE;
        fprintf(out, "%s%11s  %s%s", count == 1 ? "\nGrowing steadily\n" : "",
                cell_printf("%s%s", rising_is_estimate(rising) ? "~" : "",
                            format_rate(rising->growth.per_second, is_handle).text)
                    .text,
                kind_name(leak->kind), is_handle ? " handles" : " memory");
        print_devices(out, leak->devices);
        print_pid(out, report, rising->process);
        print_origin(out, leak);
        fprintf(out, ", since %s\n",
                format_long_duration(
                    since_start(report_process(report, rising->process), rising->growth.since_ns))
                    .text);
        print_pace(out, rising);
        print_stack_text(out, leak->stack, INDENT + 2, report->shows_whole_stacks);
    }
    print_rest(out, count, report->rows);
}

static void print_bad_free(FILE *out, const struct leak_report *report,
                           const struct incident *incident)
{
    const struct leak *allocation = &incident->allocation;
    if (incident->was_torn_down)
        fprintf(out, "%*sIts context's teardown had already released it.\n", INDENT, "");
    if (incident->first_free) {
        fprintf(out, "%*sIt was first released at\n", INDENT, "");
        print_stack_text(out, incident->first_free, INDENT + 2, report->shows_whole_stacks);
    }
    if (allocation->stack) {
        fprintf(out, "%*sIts kind is %s", INDENT, "", kind_name(allocation->kind));
        print_origin(out, allocation);
        fputc('\n', out);
        print_stack_text(out, allocation->stack, INDENT + 2, report->shows_whole_stacks);
    }
}

static void print_holders(FILE *out, const struct leak_report *report,
                          const struct incident *incident)
{
    struct buffer text = {0};
    lack_explain(incident, &text);
    print_wrapped(out, cell_printf("%*s", INDENT, "").text, "%s", (char *)must_have(text.data) + 1);
    buffer_free(&text);
    size_t count = BUFFER_COUNT(&incident->holders, struct leak);
    if (count)
        fprintf(out, "%*sThe largest holders then:\n", INDENT, "");
    for (size_t i = 0; i < count && i < (report->rows == SIZE_MAX ? count : HOLDERS_SHOWN); i++)
        print_leak(out, report, &BUFFER_ITEMS(&incident->holders, struct leak)[i], INDENT);
}

static void print_incident(FILE *out, const struct leak_report *report,
                           const struct incident *incident)
{
    static const char *const titles[KIND_COUNT] = {[KIND_double_free] = "second free of",
                                                   [KIND_unknown_free] =
                                                       "free of the unknown pointer",
                                                   [KIND_wrong_free] = "wrong free for"};
    const struct leak *leak = &incident->leak;
    const struct occurrence *latest = &incident->latest;
    uint64_t count = leak->amount.all.count;
    fprintf(out, "%6s time%-1s ", format_count(count).text, plural(count));
    if (titles[leak->kind])
        fprintf(out, "%s 0x%" PRIx64, titles[leak->kind], latest->address);
    else
        fprintf(out, "no room for %s",
                latest->bytes ? format_bytes(latest->bytes).text : "the call");
    print_devices(out, leak->devices);
    print_pid(out, report, incident->process);
    print_origin(out, leak);
    fprintf(out, ", %sat %s\n", count > 1 ? "last " : "",
            format_long_duration(
                since_start(report_process(report, incident->process), latest->time_ns))
                .text);
    print_stack_text(out, leak->stack, INDENT + 2, report->shows_whole_stacks);
    (titles[leak->kind] ? print_bad_free : print_holders)(out, report, incident);
}

// A caching allocator fails, empties its cache, and fails again.
static bool is_retry(const struct incident *incident, const struct incident *before)
{
    const struct source_frame *line = innermost_users_frame(incident->leak.stack);
    return before && incident->leak.kind == KIND_out_of_memory && line &&
           incident->process == before->process && incident->latest.bytes == before->latest.bytes &&
           line == innermost_users_frame(before->leak.stack);
}

static void print_incidents(FILE *out, const struct leak_report *report, bool are_lacks)
{
    size_t count = 0;
    const struct incident *before = NULL;
    BUFFER_FOR_EACH(const struct incident, incident, &report->leaks.incidents) {
        if (incident->leak.suppressed_by ||
            (incident->leak.kind == KIND_out_of_memory) != are_lacks || incident->lack.is_retry ||
            is_retry(incident, before))
            continue;
        before = incident;
        if (count++ == 0)
            fputs(are_lacks ? "\nOut of memory\n" : "\nMistaken frees\n", out);
        if (count <= report->rows)
            print_incident(out, report, incident);
    }
    print_rest(out, count, report->rows);
}

static void print_device(FILE *out, const struct device_memory *device)
{
    const struct memory_usage *usage = &device->usage;
    if (usage->used)
        fprintf(out,
                "GPU %-4u the driver last counted %s of %s in use. %s of that had no "
                "allocation:\n         contexts, modules, kernels' local memory, idle pools and "
                "other processes\n",
                device->device, format_bytes(usage->used).text, format_bytes(usage->capacity).text,
                format_bytes(usage->unexplained).text);
    if (device->has_cache)
        fprintf(
            out, "GPU %-4u %s holds %s: %s in tensors, and %s beyond them\n", device->device,
            pool_name(device->framework), format_bytes(device->cache_bytes).text,
            format_bytes(device->tensor_bytes).text,
            format_bytes(device->cache_bytes - min_u64(device->cache_bytes, device->tensor_bytes))
                .text);
    if (device->seconds_until_full >= 0)
        fprintf(out, "GPU %-4u grows by %s, and will be full %s after the last work\n",
                device->device, format_rate(device->bytes_per_second, false).text,
                format_long_duration(totals_whole(device->seconds_until_full * 1e9)).text);
}

static void print_process(FILE *out, const struct process_memory *process)
{
    print_process_heading(out, &process->facts);
    fprintf(out, "Peak     %s allocated, at %s", format_bytes(process->allocations.peak_bytes).text,
            format_long_duration(since_start(process, process->allocations.peak_ns)).text);
    if (process->tensors.peak_bytes)
        fprintf(out, "; %s in tensors, at %s", format_bytes(process->tensors.peak_bytes).text,
                format_long_duration(since_start(process, process->tensors.peak_ns)).text);
    fputc('\n', out);
    BUFFER_FOR_EACH(const struct device_memory, device, &process->devices)
        print_device(out, device);
    if (process->unknown_python) {
        fputs("Python   ", out);
        print_plain(out, process->unknown_python);
        fputs(" is unknown to this cutrace, so stacks have only native frames\n", out);
    }
    fputc('\n', out);
}

static void print_jumps(FILE *out, const struct leak_report *report, size_t position)
{
    const struct process_memory *process = report_process(report, position);
    if (!process->jump_count)
        return;
    fputs("\nLargest jumps in memory with no allocation, which other processes cause too", out);
    print_pid(out, report, position);
    fputc('\n', out);
    for (size_t i = 0; i < process->jump_count; i++) {
        const struct memory_jump *jump = &process->jumps[i];
        size_t larger = 0;
        for (size_t other = 0; other < process->jump_count; other++)
            larger += jump_size(&process->jumps[other]) + (other < i) > jump_size(jump);
        if (larger >= JUMPS_SHOWN && report->rows != SIZE_MAX)
            continue;
        char size[40];
        snprintf(size, sizeof size, "%c%s", jump->bytes < 0 ? '-' : '+',
                 format_bytes(jump_size(jump)).text);
        fprintf(out, "%11s  on GPU %u at %s: ", size, jump->device,
                format_long_duration(since_start(process, jump->time_ns)).text);
        print_clipped(out, jump->cause, LINE_WIDTH);
        fputc('\n', out);
    }
}

static void print_blind_spots(FILE *out, const struct leak_report *report)
{
    const struct leak *pool = NULL;
    const char *unknown = NULL;
    BUFFER_FOR_EACH(const struct leak, leak, &report->leaks.rows)
        pool = pool ?: !leak->is_cache && leak_is_of_array_pool(leak) ? leak : NULL;
    bool has_tensors = false;
    BUFFER_FOR_EACH(const struct process_memory, process, &report->leaks.processes) {
        unknown = unknown ?: process->unknown_pool;
        has_tensors |= process->tensors.peak_bytes > 0;
    }
    if (unknown)
        print_wrapped(out, "",
                      "This version of %s is unknown to cutrace, which sees only the lines that "
                      "grew its pool.",
                      unknown);
    else if (pool && (!has_tensors || framework_of(pool->stack) == FRAMEWORK_CUPY))
        print_wrapped(out, "",
                      "cutrace did not see inside the pool of %s, only the lines that grew it. %s",
                      pool->owner.name,
                      framework_of(pool->stack) == FRAMEWORK_CUPY
                          ? "cupy.cuda.set_allocator(None) turns it off."
                          : "Either CUTRACE_TENSORS was off, or this version or kind of pool is "
                            "unknown to it.");
    else if (!report->totals.risings)
        fputs("cutrace cannot see inside a kernel's own heap, or a pool other than PyTorch's and "
              "JAX's.\n",
              out);
}

static void print_verdict(FILE *out, const struct leak_report *report, const char *state)
{
    const struct leak_totals *totals = &report->totals;
    const struct leaks *leaks = &report->leaks;
    fprintf(out, "%s %s, in %s allocation%s.", format_bytes(totals->leaked.bytes).text, state,
            format_count(totals->leaked.count).text, plural(totals->leaked.count));
    uint64_t in_tensors = min_u64(totals->tensor_bytes, totals->kept.bytes);
    uint64_t pooled = max_u64(totals->pooled_bytes, in_tensors);
    if (in_tensors)
        fprintf(out, " Tensors hold %s of that.", format_bytes(in_tensors).text);
    if (pooled > in_tensors)
        fprintf(out, " Pools hold %s %s.", format_bytes(pooled - in_tensors).text,
                in_tensors ? "beyond them" : "of that, for the program's arrays");
    if (totals->kept.bytes > pooled)
        fprintf(out, " Libraries keep %s of that.", format_bytes(totals->kept.bytes - pooled).text);
    fputs(totals->risings ? "\n" : " Nothing grows steadily.\n", out);
    print_blind_spots(out, report);
    if (leaks->folded_changes)
        fprintf(out,
                "The writer fell behind, and %s changes were folded into sums. Totals are "
                "exact; times and peaks are not.\n",
                format_count(leaks->folded_changes).text);
    if (leaks->lost_objects)
        fprintf(out,
                "%s objects may be wrong or missing: the process had no memory for them, or left "
                "their calls by a jump.\n",
                format_count(leaks->lost_objects).text);
    BUFFER_FOR_EACH(const struct suppression, rule, &report->suppressions.rules) {
        fputs(rule->matches ? "Suppressed by " : "Nothing matches the suppression ", out);
        print_plain(out, rule->line);
        fputc('\n', out);
    }
}

void leaks_print_text(FILE *out, const struct leak_report *report)
{
    static const char *const states[] = {"never freed", "live at the peak", "live at that time"};
    static const char *const headings[] = {"Never freed", "Live at the peak", "Live at that time"};
    size_t count = BUFFER_COUNT(&report->leaks.processes, struct process_memory);
    for (size_t i = 0; i < count && i < PROCESSES_SHOWN; i++)
        print_process(out, report_process(report, i));
    if (count > PROCESSES_SHOWN)
        fprintf(out, "...and %zu more processes. The figures below cover all %zu.\n\n",
                count - PROCESSES_SHOWN, count);
    enum view_kind view = report->leaks.replay.view.kind;
    print_verdict(out, report, states[view]);
    print_incidents(out, report, true);
    print_incidents(out, report, false);
    print_growth(out, report);
    print_section(out, report, SECTION_MEMORY, headings[view]);
    print_section(out, report, SECTION_HANDLES, "Handles, mappings and reservations");
    print_section(out, report, SECTION_POOLED, "Taken by pools for the program's arrays");
    print_section(out, report, SECTION_KEPT, "Allocated once and kept by libraries");
    for (size_t i = 0; i < count && i < PROCESSES_SHOWN; i++)
        print_jumps(out, report, i);
}
