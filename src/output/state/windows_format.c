#include "output/state/windows.h"

#include "analysis/findings/place.h"
#include "output/report/places.h"
#include "output/stack_format.h"
#include "output/table.h"
#include "output/terminal.h"

enum {
    LINES_SHOWN = 5
};

static struct short_text format_figure(enum figure figure, uint64_t amount)
{
    return figure == FIGURE_WAITS ? format_count(amount) : format_bytes(amount);
}

static int compare_device_times(const void *a, const void *b)
{
    const struct window *first = a, *second = b;
    return (first->device_ns < second->device_ns) - (first->device_ns > second->device_ns)
               ?: (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

void windows_print_text(FILE *out, const struct windows *windows, size_t rows)
{
    static const struct column columns[] = {
        {"Took", 2}, {"Device", 0}, {"Launches", 3}, {"Syncs", 0}, {"Peak", 0}, {"Leaked", 0}, {0}};
    struct text_table table = {columns, .name_title = "Range"};
    struct buffer sorted = {0};
    buffer_append(&sorted, windows->each.data, windows->each.size);
    BUFFER_SORT(&sorted, struct window, compare_device_times);
    size_t count = 0;
    bool is_partial = false;
    BUFFER_FOR_EACH(const struct window, window, &sorted) {
        const struct window_figure *figures = window->figures;
        is_partial |= window->is_partial;
        if (count++ < rows)
            table_add(&table,
                      &(struct table_row){{format_duration(window->end_ns - window->start_ns),
                                           cell_printf("%s%s", window->untimed ? "~" : "",
                                                       format_duration(window->device_ns).text),
                                           format_count(window->launches),
                                           format_count(figures[FIGURE_WAITS].total),
                                           format_bytes(figures[FIGURE_PEAK].total),
                                           format_bytes(figures[FIGURE_LEAKED].total)},
                                          .name = window->name});
    }
    if (count)
        table_print(out, &table);
    else
        print_wrapped(out, "", "No range with such a name has ended.");
    if (count > rows)
        print_wrapped(out, "  ", "...and %zu more (`cutrace ranges --top 0` shows all)",
                      count - rows);
    if (is_partial)
        print_wrapped(out, "",
                      "The trace lacks some calls or allocations, so figures may be wrong.");
    buffer_free(&sorted);
}

void window_print_excess(FILE *out, const struct window *window, enum figure figure, uint64_t limit)
{
    static const char *const verbs[][2] = {
        {"leaked", ""}, {"held", " at its peak"}, {"waited for the GPU", " times"}};
    print_wrapped(out, "", "%s %s %s%s, and the limit is %s.", window->name, verbs[figure][0],
                  format_figure(figure, window->figures[figure].total).text, verbs[figure][1],
                  format_figure(figure, limit).text);
    size_t count = 0;
    BUFFER_FOR_EACH(const struct window_line, line, &window->figures[figure].lines) {
        if (count++ == LINES_SHOWN)
            break;
        fprintf(out, "  %s %s\n", format_figure(figure, line->amount).text,
                line->stack->count ? "from:" : "with no stack");
        print_stack_text(out, line->stack, 4, false);
    }
}

void windows_print_json(FILE *out, const struct windows *windows)
{
    static const char *const keys[][3] = {{"leaked_bytes", "leaked_by", "bytes"},
                                          {"peak_bytes", "peak_by", "bytes"},
                                          {"syncs", "syncs_by", "count"}};
    struct json *json = &(struct json){.file = out};
    json_object(json, NULL);
    json_rows(json, "ranges");
    BUFFER_FOR_EACH(const struct window, window, &windows->each) {
        json_object(json, NULL);
        json_text(json, "name", window->name);
        json_number(json, "pid", window->pid);
        json_number(json, "start_ns", window->start_ns);
        json_number(json, "duration_ns", window->end_ns - window->start_ns);
        json_number(json, "launches", window->launches);
        json_number(json, "untimed", window->untimed);
        json_number(json, "device_ns", window->device_ns);
        json_flag(json, "sampled", window->is_sampled);
        json_flag(json, "partial", window->is_partial);
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
            json_number(json, keys[figure][0], window->figures[figure].total);
            json_array(json, keys[figure][1]);
            BUFFER_FOR_EACH(const struct window_line, line, &window->figures[figure].lines) {
                struct place_frame frames[PLACE_FRAMES] = {0};
                place_frames_set(frames, line->stack);
                json_object(json, NULL);
                json_number(json, keys[figure][2], line->amount);
                json_frames(json, frames);
                json_end(json);
            }
            json_end(json);
        }
        json_end(json);
    }
    json_end(json);
    json_end(json);
}
