#include "output/json.h"
#include "output/report/diff.h"
#include "output/report/places.h"
#include "output/short_names.h"
#include "output/table.h"
#include "output/terminal.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum {
    HEADLINE_NAME_WIDTH = 40
};

static const char *const judgements[] = {"same", "better", "worse"};
// A call may take longer only because it now waits for a busier device.
static const char *const lengths[] = {"same", "shorter", "longer"};
static const char *const bases[] = {"step", "run", "launch"};

static struct short_text format_value(const struct difference *difference, double value)
{
    return (difference->unit == UNIT_IS_BYTES ? format_bytes
                                              : format_duration)(totals_whole(value));
}

static struct short_text format_change(const struct difference *difference)
{
    const double *values = difference->values;
    if (values[0] <= 0 || values[1] <= 0)
        return cell_printf("%s", values[0] > 0 ? "gone" : (values[1] > 0 ? "new" : "-"));
    return values[1] > 10 * values[0] ? cell_printf("%.0fx", values[1] / values[0])
                                      : cell_printf("%+.1f%%", 100 * (values[1] / values[0] - 1));
}

static struct short_text format_rate(double count)
{
    return count >= 100 ? format_count(totals_whole(count)) : cell_printf("%.3g", count);
}

static struct difference as_totals(struct difference difference, double length)
{
    for (size_t i = 0; i < 2; i++) {
        difference.values[i] *= length;
        difference.counts[i] *= length;
    }
    difference.noise *= length;
    return difference;
}

static void print_kind(FILE *out, const struct comparison *comparison, enum change_kind kind,
                       bool of_start_up, size_t rows, bool as_markdown)
{
    static const struct column columns[] = {{"A", 0},     {"B", 0},  {"Change", 0},
                                            {"Noise", 2}, {"Is", 0}, {"Count in A", 1},
                                            {"in B", 1},  {0}};
    static const char *const titles[][2] = {{"The whole run", "What"},
                                            {"Work on the device", "Kernel or copy"},
                                            {"Calls on the host", "Call"},
                                            {"Device time by line", "Line"},
                                            {"Device time by operator", "Operator"}};
    struct text_table table = {columns, .name_title = titles[kind][1]};
    size_t changed = 0, all = 0;
    struct set names = {0};
    BUFFER_FOR_EACH(const struct difference, each, &comparison->differences) {
        if (each->kind != kind || each->is_start_up != of_start_up)
            continue;
        struct difference shown = as_totals(*each, of_start_up ? comparison->lengths[0] : 1);
        const struct difference *difference = &shown;
        all++;
        if (kind == CHANGE_OF_RUN || (difference->judgement != IS_SAME && changed++ < rows))
            table_add(&table,
                      &(struct table_row){
                          {format_value(difference, difference->values[0]),
                           format_value(difference, difference->values[1]),
                           format_change(difference), format_value(difference, difference->noise),
                           cell_printf("%s%s",
                                       (kind == CHANGE_OF_CALL ? lengths
                                                               : judgements)[difference->judgement],
                                       difference->fails ? ", fails" : ""),
                           format_rate(difference->counts[0]), format_rate(difference->counts[1])},
                          .name = difference->frames ? short_frame_text(&names, difference->frames)
                                                     : difference->name});
    }
    if (!all && (kind >= CHANGE_OF_LINE || of_start_up))
        return;
    char heading[160];
    snprintf(heading, sizeof heading, "%s, %s %s: %zu of %zu changed", titles[kind][0],
             of_start_up ? "only at the start or end," : "for each",
             of_start_up ? "in all" : bases[comparison->basis], changed, all);
    fputc('\n', out);
    if (as_markdown)
        fprintf(out, "**%s**\n%s", kind == CHANGE_OF_RUN ? titles[kind][0] : heading,
                table.rows.size ? "\n" : "");
    else
        print_heading(out, kind == CHANGE_OF_RUN ? titles[kind][0] : heading);
    if (table.rows.size)
        (as_markdown ? table_print_markdown : table_print)(out, &table);
    set_free(&names);
    if (changed > rows && as_markdown)
        fputc('\n', out);
    if (changed > rows)
        print_wrapped(out, as_markdown ? "" : "  ",
                      "...and %zu more (`cutrace diff --top 0` shows all)", changed - rows);
}

static void append_failure(struct buffer *text, const struct comparison *comparison,
                           const struct difference *failure, bool as_markdown)
{
    buffer_printf(text, "B is worse than A: ");
    if (failure->kind == CHANGE_OF_RUN) {
        buffer_printf(text, "%c%s", tolower(failure->name[0]), failure->name + 1);
    } else {
        buffer_printf(text, "for each %s, ", bases[comparison->basis]);
        (as_markdown ? append_markdown_name : append_short_name)(text, failure->name,
                                                                 HEADLINE_NAME_WIDTH, false);
    }
    if (failure->gate == GATE_NEW_KERNELS)
        buffer_printf(text, " is new, and takes %s.",
                      format_value(failure, failure->values[1]).text);
    else
        buffer_printf(text, " rose from %s to %s.", format_value(failure, failure->values[0]).text,
                      format_value(failure, failure->values[1]).text);
}

// It says why the check fails, if it does. Free it.
static char *headline(const struct comparison *comparison, bool as_markdown)
{
    const struct difference *time = BUFFER_ITEMS(&comparison->differences, struct difference),
                            *failure = comparison->failures ? time : NULL;
    while (failure && !failure->fails)
        failure++;
    double ratio =
        fmax(time->values[0], time->values[1]) / fmax(fmin(time->values[0], time->values[1]), 1);
    struct buffer text = {0};
    if (failure)
        append_failure(&text, comparison, failure, as_markdown);
    else if (comparison_is_worse(comparison))
        buffer_printf(&text,
                      "Device time cannot be checked, because one of the runs timed no work.");
    else if (time->judgement == IS_SAME)
        buffer_printf(&text, "B is as fast as A, within the threshold and the noise.");
    else
        buffer_printf(&text, "%s is %.2f times as fast as %s.",
                      time->judgement == IS_BETTER ? "B" : "A", ratio,
                      time->judgement == IS_BETTER ? "A" : "B");
    if (comparison->failures > 1)
        buffer_printf(&text, " %zu more %s.", comparison->failures - 1,
                      comparison->failures > 2 ? "rows fail" : "row fails");
    return must_have(text.failed ? NULL : text.data);
}

void diff_print_text(FILE *out, const struct comparison *comparison, size_t rows, bool as_markdown)
{
    char *heading = headline(comparison, as_markdown);
    if (as_markdown)
        fprintf(out, "### %s\n\n", heading);
    else
        print_heading(out, heading);
    free(heading);
    if (comparison->basis == PER_RUN)
        print_wrapped(out, "", "They have no steps to go by, so whole runs are compared.");
    else
        print_wrapped(out, "", "A has %s %s and B has %s, so figures are for each one.",
                      format_count(totals_whole(comparison->lengths[0])).text,
                      comparison->basis == PER_STEP ? "steps" : "launches",
                      format_count(totals_whole(comparison->lengths[1])).text);
    static const enum change_kind order[] = {CHANGE_OF_RUN, CHANGE_OF_LINE, CHANGE_OF_OPERATOR,
                                             CHANGE_OF_KERNEL, CHANGE_OF_CALL};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        print_kind(out, comparison, order[i], false, rows, as_markdown);
    print_kind(out, comparison, CHANGE_OF_CALL, true, rows, as_markdown);
}

static void print_real(struct json *json, const char *key, double value)
{
    json_real(json, key, isfinite(value) ? round(1e9 * value) / 1e9 : 0, 15);
}

void diff_print_json(FILE *out, const struct comparison *comparison)
{
    struct json *json = &(struct json){.file = out};
    static const char *const lists[] = {"run", "kernels", "calls", "lines", "operators"};
    json_object(json, NULL);
    json_text(json, "per", bases[comparison->basis]);
    print_real(json, "length_a", comparison->lengths[0]);
    print_real(json, "length_b", comparison->lengths[1]);
    json_flag(json, "worse", comparison_is_worse(comparison));
    char *heading = headline(comparison, false);
    json_text(json, "headline", heading);
    free(heading);
    for (enum change_kind kind = 0; kind < CHANGE_KINDS; kind++) {
        json_rows(json, lists[kind]);
        BUFFER_FOR_EACH(const struct difference, difference, &comparison->differences) {
            if (difference->kind != kind)
                continue;
            json_object(json, NULL);
            json_text(json, "unit", difference->unit == UNIT_IS_BYTES ? "bytes" : "ns");
            json_text_if_any(json, "name", difference->name);
            if (difference->frames)
                json_frames(json, difference->frames);
            print_real(json, "a", difference->values[0]);
            print_real(json, "b", difference->values[1]);
            print_real(json, "noise", difference->noise);
            print_real(json, "count_a", difference->counts[0]);
            print_real(json, "count_b", difference->counts[1]);
            json_text_if_any(json, "verdict", judgements[difference->judgement]);
            json_flag(json, "fails", difference->fails);
            json_flag(json, "start_up", difference->is_start_up);
            json_end(json);
        }
        json_end(json);
    }
    json_end(json);
}
