// The report's lines, operators and slow ranges, in both forms.
#include "output/report/places.h"
#include "output/report/report.h"
#include "output/terminal.h"

#define LEAST_EXCESS_NS (5 * NS_PER_MS)

enum {
    PLACES_SHOWN = 5,
    SLOW_RANGES_SHOWN = 3
};

static void print_slow_range(FILE *out, const struct slow_range *slow)
{
    static const char *const fillers[CAUSE_COUNT] = {[CAUSE_ELSEWHERE] = "outside CUDA",
                                                     [CAUSE_BLOCKING] = "waiting for the device",
                                                     [CAUSE_ALLOCATION] = "allocating",
                                                     [CAUSE_LOADING] = "loading code",
                                                     [CAUSE_LAUNCHING] = "launching"};
    struct buffer text = {0};
    struct set texts = {0};
    buffer_printf(&text, "%s took %s at %s, against a mean of %s", slow->name,
                  format_long_duration(slow->duration_ns).text,
                  format_long_duration(slow->at_ns).text, format_long_duration(slow->mean_ns).text);
    const char *separator = ": ";
    for (size_t i = 0; i < CAUSE_COUNT; i++) {
        if (!fillers[i] || slow->filled.ns[i] < slow->duration_ns / 10)
            continue;
        buffer_printf(&text, "%s%s %s", separator, format_long_duration(slow->filled.ns[i]).text,
                      fillers[i]);
        separator = ", ";
    }
    if (slow->frames->function[0])
        buffer_printf(&text, ". About %s went to %s, in %s",
                      format_long_duration(slow->doing_ns).text, doing_texts[slow->doing],
                      frame_text(&texts, slow->frames));
    print_wrapped(out, "  ", "%s", (const char *)must_have(text.data));
    buffer_free(&text);
    set_free(&texts);
}

// By default only those that stand out.
static void print_slow_ranges(FILE *out, const struct summary *summary, size_t rows)
{
    size_t shown = 0;
    BUFFER_FOR_EACH(const struct slow_range, slow, &summary->slow_ranges) {
        if (rows == REPORT_DEFAULT_ROWS
                ? shown == SLOW_RANGES_SHOWN ||
                      slow->duration_ns < 2 * slow->mean_ns + LEAST_EXCESS_NS
                : shown == rows)
            continue;
        if (!shown++) {
            fputc('\n', out);
            print_heading(out, "The longest instances of NVTX ranges");
        }
        print_slow_range(out, slow);
    }
}

void report_print_places(FILE *out, const struct summary *summary, size_t rows)
{
    static const char *const hints[] = {[BY_LINE] = "cutrace hotspots --top 0",
                                        [BY_OPERATOR] = "cutrace hotspots --by operator --top 0",
                                        [BY_DOING] = "cutrace hotspots --top 0",
                                        [BY_GRAPH] = "cutrace hotspots --by graph --top 0"};
    for (enum grouping grouping = 0; grouping < SUMMARY_GROUPINGS; grouping++)
        hotspots_print_text(out, &summary->hotspots[grouping], grouping,
                            rows == REPORT_DEFAULT_ROWS ? PLACES_SHOWN : rows, hints[grouping]);
    bool has_unknown_torch = false;
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes)
        has_unknown_torch |= process->facts.has_unknown_torch;
    if (has_unknown_torch)
        print_wrapped(out, "", UNKNOWN_TORCH_TEXT);
    print_slow_ranges(out, summary, rows);
}

void print_places_json(struct json *json, const struct summary *summary)
{
    hotspots_print_json(json, "lines", &summary->hotspots[BY_LINE], BY_LINE, false);
    json_number(json, "unplaced_ns", summary->hotspots[BY_LINE].rest.ns);
    hotspots_print_json(json, "operators", &summary->hotspots[BY_OPERATOR], BY_OPERATOR, false);
    hotspots_print_json(json, "graphs", &summary->hotspots[BY_GRAPH], BY_GRAPH, false);
    hotspots_print_json(json, "host", &summary->hotspots[BY_DOING], BY_DOING, true);
    json_rows(json, "slow_ranges");
    BUFFER_FOR_EACH(const struct slow_range, slow, &summary->slow_ranges) {
        json_object(json, NULL);
        json_text(json, "name", slow->name);
        json_number(json, "pid", slow->pid);
        json_number(json, "at_ns", slow->at_ns);
        json_number(json, "duration_ns", slow->duration_ns);
        json_object(json, "filled_ns");
        for (size_t i = 0; i < CAUSE_COUNT; i++)
            json_number(json, cause_keys[i], slow->filled.ns[i]);
        json_end(json);
        json_text(json, "doing", doing_keys[slow->doing]);
        json_number(json, "doing_ns", slow->doing_ns);
        json_frames(json, slow->frames);
        json_end(json);
    }
    json_end(json);
}
