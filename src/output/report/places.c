#include "output/report/places.h"

#include "output/short_names.h"
#include "output/table.h"
#include "output/terminal.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NAME_WIDTH = 60
};

static const char *keep(struct set *texts, char *text)
{
    const char *kept = set_add_text(texts, text, strlen(text));
    free(text);
    return kept;
}

const char *frame_text(struct set *texts, const struct place_frame *frame)
{
    const char *function = keep(texts, short_name(frame->function, NAME_WIDTH));
    return frame->file[0]
               ? keep(texts, must_format("%s at %s:%" PRIu64, function, frame->file, frame->line))
               : function;
}

void json_frame(struct json *json, const char *key, const struct place_frame *frame)
{
    if (!frame->function[0]) {
        json_null(json, key);
        return;
    }
    json_object(json, key);
    json_number(json, "line", frame->line);
    json_text(json, "function", frame->function);
    json_text_if_any(json, "file", frame->file);
    json_end(json);
}

void json_frames(struct json *json, const struct place_frame frames[PLACE_FRAMES])
{
    json_array(json, "stack");
    for (size_t i = 0; i < PLACE_FRAMES && frames[i].function[0]; i++)
        json_frame(json, NULL, &frames[i]);
    json_end(json);
}

// Empty if the line is not known.
static const char *file_and_line(struct set *texts, const struct place_frame *frame)
{
    return frame->file[0]
               ? keep(texts, must_format("%s:%" PRIu64, basename(frame->file), frame->line))
               : "";
}

static const char *join(struct set *texts, const char *first, const char *between,
                        const char *second)
{
    return keep(texts, must_format("%s%s%s", first, first[0] && second[0] ? between : "", second));
}

const char *short_frame_text(struct set *texts, const struct place_frame *frame)
{
    return join(texts, file_and_line(texts, frame), " ",
                keep(texts, short_name(frame->function, NAME_WIDTH)));
}

static const char *name_of_row(struct set *texts, const struct hotspot *row, enum grouping grouping)
{
    const char *name = keep(texts, short_name(row->name, NAME_WIDTH));
    switch (grouping) {
    case BY_LINE:
        return short_frame_text(texts, row->frames);
    case BY_GRAPH:
        return row->frames->function[0] ? short_frame_text(texts, row->frames) : "(unknown)";
    case BY_DOING:
        return join(texts, short_frame_text(texts, row->frames), ": ", doing_texts[row->doing]);
    case BY_FUNCTION:
        return join(texts, name, " ", basename(row->frames->file));
    default:
        return join(texts, name, " ",
                    file_and_line(texts, grouping == BY_LAYER ? &row->caller : row->frames));
    }
}

static struct table_row cells_of(const struct hotspot_sums *sums, uint64_t total_ns)
{
    return (struct table_row){
        .cells = {format_duration(sums->ns), format_percent(sums->ns, total_ns),
                  sums->unbounded ? cell_printf("?") : format_duration(sums->error_ns),
                  sums->backward_ns ? format_percent(sums->backward_ns, sums->ns)
                                    : cell_printf("0"),
                  format_count(sums->count),
                  sums->idle_ns ? format_duration(sums->idle_ns) : cell_printf("0")}};
}

static void print_obstacle(FILE *out, struct set *texts, const struct hotspot *row)
{
    if (row->obstacle)
        print_wrapped(out, "  ", "The graph of %s has %s: %s.", name_of_row(texts, row, BY_GRAPH),
                      obstacle_hides_counts(row->obstacle) ? "nodes whose runs cannot be counted"
                                                           : "counts but no times for its nodes",
                      obstacle_text(row->obstacle));
}

void hotspots_print_text(FILE *out, const struct hotspots *table, enum grouping grouping,
                         size_t rows, const char *hint)
{
    static const char *const titles[][2] = {
        [BY_LINE] = {"Device time by line", "Line"},
        [BY_OPERATOR] = {"Device time by operator", "Operator, and its costliest line"},
        [BY_DOING] = {"Where the host was while a device idled", "Line"},
        [BY_GRAPH] = {"Device time by graph", "Where it was captured"},
        [BY_FUNCTION] = {"Device time by function", "Function"},
        [BY_LAYER] = {"Device time by layer", "Layer, and the line that calls it"},
        [BY_KERNEL] = {"Device time by kernel", "Kernel, and its costliest line"}};
    static const struct column of_work[] =
        {{"Device", 0}, {"Share", 0}, {"+/-", 3}, {"Backward", 2}, {"Count", 4}, {"Idle", 1}, {0}},
                               of_idling[] = {{"Idle", 0}, {0}};
    size_t count = BUFFER_COUNT(&table->rows, struct hotspot);
    if (!count)
        return;
    struct set names = {0};
    struct text_table text = {grouping == BY_DOING ? of_idling : of_work,
                              .name_title = titles[grouping][1]};
    for (size_t i = 0; i < min_u64(count, rows); i++) {
        const struct hotspot *row = &BUFFER_ITEMS(&table->rows, struct hotspot)[i];
        struct table_row cells =
            grouping == BY_DOING ? (struct table_row){.cells = {format_duration(row->sums.idle_ns)}}
                                 : cells_of(&row->sums, table->total_ns);
        cells.name = name_of_row(&names, row, grouping);
        table_add(&text, &cells);
    }
    fputc('\n', out);
    print_heading(out, titles[grouping][0]);
    table_print(out, &text);
    for (size_t i = 0; i < min_u64(count, rows); i++)
        print_obstacle(out, &names, &BUFFER_ITEMS(&table->rows, struct hotspot)[i]);
    set_free(&names);
    if (count > rows)
        print_wrapped(out, "  ", "...and %zu more (`%s` shows all)", count - rows, hint);
    if (table->rest.ns > table->total_ns / 1000)
        print_wrapped(out, "  ", "%s of the device time has no %s.",
                      format_percent(table->rest.ns, table->total_ns).text,
                      titles[grouping][0] + strlen("Device time by "));
}

void hotspots_print_json(struct json *json, const char *key, const struct hotspots *table,
                         enum grouping grouping, bool with_idle)
{
    json_rows(json, key);
    BUFFER_FOR_EACH(const struct hotspot, row, &table->rows) {
        const struct hotspot_sums *sums = &row->sums;
        if (!with_idle && !sums->count && !sums->ns)
            continue;
        json_object(json, NULL);
        json_text_if_any(json, "name", row->name);
        json_frames(json, row->frames);
        if (grouping == BY_LAYER || grouping == BY_SOURCE)
            json_frame(json, grouping == BY_LAYER ? "called_at" : "source", &row->caller);
        if (grouping == BY_GRAPH) {
            json_text_if_any(json, "obstacle", obstacle_key(row->obstacle));
            json_flag(json, "counts_are_exact", !obstacle_hides_counts(row->obstacle));
        }
        if (grouping == BY_DOING) {
            json_text(json, "doing", doing_keys[row->doing]);
        } else {
            json_number(json, "total_ns", sums->ns);
            json_number_if(json, "error_ns", sums->error_ns, !sums->unbounded);
            json_number(json, "count", sums->count);
            json_number(json, "backward_ns", sums->backward_ns);
        }
        json_number(json, "idle_ns", sums->idle_ns);
        json_end(json);
    }
    json_end(json);
}

void print_sharing(FILE *out, uint64_t shared_ns)
{
    if (shared_ns)
        print_wrapped(out, "",
                      "Processes took turns on a GPU, so up to %s of their device time is one "
                      "another's. The bounds allow for that.",
                      format_long_duration(shared_ns).text);
}
