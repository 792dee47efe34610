#include "analysis/summary/stragglers.h"
#include "base/settings/ranks.h"
#include "output/report/places.h"
#include "output/report/report.h"
#include "output/short_names.h"
#include "output/table.h"
#include "output/terminal.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    FINDINGS_SHOWN = 4,
    SUSPECTS_SHOWN = 5,
    PROCESSES_SHOWN = 2,
    NAME_WIDTH = 60
};

// Such as "train at train.py:12, in the range step". Free its buffer.
static struct buffer describe_place(const struct place *place)
{
    struct buffer text = {0};
    struct set texts = {0};
    char *subject = short_name(place->subject, NAME_WIDTH);
    const char *name = place->frames->function[0] ? frame_text(&texts, place->frames) : subject;
    if (place->before_gap.function[0])
        buffer_printf(&text, "between %s and ", frame_text(&texts, &place->before_gap));
    buffer_printf(&text, "%s%s", name, place->is_backward ? " (its backward pass)" : "");
    if (place->range[0])
        buffer_printf(&text, "%sin the range %s", text.size ? ", " : "", place->range);
    if (place->state)
        buffer_printf(&text, " (thread: %s)", sampled_state_name((enum sampled_state)place->state));
    free(subject);
    set_free(&texts);
    must_have(text.data);
    return text;
}

static void print_suspects(FILE *out, const struct finding *finding)
{
    static const char *const novelties[] = {NULL, "it had never followed the same calls",
                                            "this shape had never completed",
                                            "it had never completed"};
    size_t shown = min_u64(finding->suspect_count, SUSPECTS_SHOWN);
    print_wrapped(out, "   ",
                  finding->fault[0] ? "Its unfinished launches, likeliest first:"
                                    : "Suspects, likeliest first:");
    for (const struct suspect *suspect = finding->suspects; suspect < finding->suspects + shown;
         suspect++) {
        struct buffer text = {0};
        char *name = short_name(suspect->name, NAME_WIDTH);
        buffer_printf(&text, "%s%s", name, suspect->is_in_graph ? ", in a graph, captured" : "");
        place_frame_append(&text, suspect->frames);
        if (suspect->novelty)
            buffer_printf(&text, " (%s)", novelties[suspect->novelty]);
        else
            buffer_printf(&text, " (%s completed before)", format_count(suspect->completed).text);
        print_wrapped(out, "     - ", "%s", (char *)must_have(text.data));
        buffer_free(&text);
        free(name);
    }
    if (finding->suspect_count > shown)
        print_wrapped(out, "     ", "...and %s more",
                      format_count(finding->suspect_count - shown).text);
}

static void print_finding(FILE *out, const struct finding *finding, size_t number, size_t processes)
{
    const struct rule *rule = rules[finding->rule];
    struct buffer heading = {0}, place = describe_place(&finding->place);
    buffer_printf(&heading, "%zu. %s", number, rule->title);
    if (finding->cost_ns)
        buffer_printf(&heading, ": %s, %s of %s", format_long_duration(finding->cost_ns).text,
                      format_percent(finding->cost_ns, finding->among_ns).text,
                      finding_whole(finding));
    if (processes > 1)
        buffer_printf(&heading, ", in %s of %zu processes", format_count(finding->processes).text,
                      processes);
    print_heading(out, must_have(heading.data));
    print_wrapped(out, "   ", "%s", finding->evidence);
    const char *lead = finding->suspect_count && !finding->fault[0] ? "   Maybe: " : "   Where: ";
    if (finding->why_no_line)
        print_wrapped(out, lead, "%s. It has no line: %s.", (const char *)place.data,
                      no_line_texts[finding->why_no_line]);
    else
        print_wrapped(out, lead, "%s", (const char *)place.data);
    if (finding->suspect_count > 1 || (finding->suspect_count && !finding->fault[0]))
        print_suspects(out, finding);
    print_wrapped(out, "   Fix:   ", "%s", finding_remedy(finding));
    buffer_free(&heading);
    buffer_free(&place);
}

static size_t count_endings(const struct summary *summary)
{
    size_t count = 0;
    BUFFER_FOR_EACH(const struct finding, finding, &summary->findings)
        count += finding_is_ending(finding);
    return count;
}

// Returns how many it showed.
static size_t print_endings(FILE *out, const struct summary *summary, size_t rows)
{
    size_t shown =
        min_u64(count_endings(summary), rows == REPORT_DEFAULT_ROWS ? FINDINGS_SHOWN : rows);
    fputs(shown ? "\n" : "", out);
    for (size_t i = 0; i < shown; i++)
        print_finding(out, &BUFFER_ITEMS(&summary->findings, struct finding)[i], i + 1,
                      BUFFER_COUNT(&summary->processes, struct process_summary));
    return shown;
}

void report_print_ending(FILE *out, const struct summary *summary)
{
    const struct finding *first = BUFFER_ITEMS(&summary->findings, struct finding);
    if (!count_endings(summary))
        return;
    struct buffer place = describe_place(&first->place);
    fputc('\n', out);
    print_wrapped(out, "How it ended: ", "%s. %s: %s. The first finding above says more.",
                  rules[first->rule]->title,
                  first->suspect_count && !first->fault[0] ? "The likeliest place" : "Where",
                  (const char *)place.data);
    buffer_free(&place);
}

static void print_findings(FILE *out, const struct summary *summary, size_t first, size_t rows)
{
    size_t count = BUFFER_COUNT(&summary->findings, struct finding);
    size_t shown = min_u64(count, rows == REPORT_DEFAULT_ROWS ? FINDINGS_SHOWN : rows);
    bool has_work = false;
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes)
        has_work |= process->figures.launches > 0;
    if (shown > first || (!count && has_work))
        fputs(count ? "\n" : "\nNo finding: nothing that cutrace knows of costs much time.\n", out);
    for (size_t i = first; i < shown; i++)
        print_finding(out, &BUFFER_ITEMS(&summary->findings, struct finding)[i], i + 1,
                      BUFFER_COUNT(&summary->processes, struct process_summary));
    if (count > shown)
        print_wrapped(out, "", "...and %zu more findings (`cutrace report --top 0` shows all)",
                      count - shown);
}

static void add_part(struct text_table *table, const struct device_usage *usage, const char *name,
                     uint64_t measured_ns, uint64_t estimated_ns)
{
    if (measured_ns || estimated_ns)
        table_add(table, &(struct table_row){
                             {format_duration(measured_ns),
                              cell_printf("%s%s", estimated_ns ? "~" : "",
                                          estimated_ns ? format_duration(estimated_ns).text : "0"),
                              format_percent(measured_ns + estimated_ns, usage->span_ns)},
                             .name = name});
}

static void print_device_time(FILE *out, const char *owner, const struct device_time *time)
{
    static const char *const idle_names[CAUSE_COUNT] = {
        "Idle: the host was elsewhere",   "Idle: a blocking call",
        "Idle: an allocation or free",    "Idle: a module load or JIT",
        "Idle: a wait on another stream", "Idle: a callback",
        "Idle: launch overhead"};
    static const struct column columns[] = {{"Measured", 0}, {"Estimated", 1}, {"Share", 0}, {0}};
    const struct device_usage *usage = &time->usage;
    char heading[200];
    snprintf(heading, sizeof heading,
             "Where the time went on GPU %" PRIu64 "%s: %s from its first work to its last",
             time->device, owner, format_long_duration(usage->span_ns).text);
    fputc('\n', out);
    print_heading(out, heading);
    struct text_table table = {columns, .name_title = "State"};
    add_part(&table, usage, "Busy", usage->measured.busy_ns, usage->estimated.busy_ns);
    for (unsigned shown = 0; shown != (1U << CAUSE_COUNT) - 1;) {
        size_t largest = (size_t)__builtin_ctz(~shown);
        for (size_t i = largest; i < CAUSE_COUNT; i++)
            if (!(shown >> i & 1) && usage_idle_ns(usage, i) > usage_idle_ns(usage, largest))
                largest = i;
        add_part(&table, usage, idle_names[largest], usage->measured.idle.ns[largest],
                 usage->estimated.idle.ns[largest]);
        shown |= 1U << largest;
    }
    add_part(&table, usage, "Unknown", 0, usage_unknown_ns(usage));
    table_print(out, &table);
    uint64_t estimated_ns = usage->unmeasured_ns - usage_unknown_ns(usage);
    if (estimated_ns)
        print_wrapped(out, "  ",
                      "%s was not measured, and is split by estimate. CUTRACE_GPU=all measures it.",
                      format_long_duration(estimated_ns).text);
    for (const struct place *place = time->places; place < time->places + time->place_count;
         place++) {
        struct buffer text = describe_place(place);
        if (place->cost_ns >= usage->span_ns / 50)
            print_wrapped(out, "  ", "The host was elsewhere for %s, in %s %s %s%s",
                          format_long_duration(place->cost_ns).text,
                          format_count(place->count).text, place->count == 1 ? "gap" : "gaps",
                          place->before_gap.function[0] ? "" : "before ", (const char *)text.data);
        buffer_free(&text);
    }
}

static void print_process(FILE *out, const struct process_summary *process, bool is_alone)
{
    const struct process_facts *facts = &process->facts;
    char owner[64] = "";
    if (!is_alone)
        snprintf(owner, sizeof owner, " of %s %" PRId64,
                 facts->rank == NO_RANK ? "process" : "rank",
                 facts->rank == NO_RANK ? (int64_t)facts->pid : facts->rank);
    report_print_steps(out, owner, process);
    BUFFER_FOR_EACH(const struct device_time, time, &process->device_times)
        print_device_time(out, owner, time);
}

void report_print_answers(FILE *out, const struct summary *summary, size_t rows)
{
    struct buffer stragglers = {0};
    size_t compared = stragglers_find(summary, &stragglers);
    size_t endings = print_endings(out, summary, rows);
    if (compared > 1)
        report_print_stragglers(out, &stragglers, compared, rows);
    print_findings(out, summary, endings, rows);
    size_t count = BUFFER_COUNT(&summary->processes, struct process_summary), shown = 0, hidden = 0;
    const struct process_summary *slowest =
        stragglers.size ? BUFFER_ITEMS(&stragglers, struct straggler)->process : NULL;
    if (slowest && ++shown)
        print_process(out, slowest, false);
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes) {
        if (process == slowest || (!process->device_times.size && !process->figures.launches))
            continue;
        if (shown++ < (rows == REPORT_DEFAULT_ROWS ? PROCESSES_SHOWN : rows))
            print_process(out, process, count == 1);
        else
            hidden++;
    }
    if (hidden)
        print_wrapped(out, "", "...and %zu more processes (`cutrace report --top 0` shows all)",
                      hidden);
    buffer_free(&stragglers);
}
