// The first reading finds the windows. The second replays the ledger against them, since a trace
// does not hold its changes in order with its ranges.
#include "analysis/time/windows.h"

#include "analysis/stacks/owners.h"
#include "reader/inputs.h"

#include <fnmatch.h>
#include <stdlib.h>

// What one stack or one site of the ledger has in the current window.
struct stake {
    uint64_t id;
    int64_t amount, at_peak;
    uint64_t peak_number; // `at_peak` holds if this is the current one. Otherwise `amount` does.
};

struct reading {
    struct windows *windows;
    uint64_t process;
    size_t first, current; // Windows of this process.
    struct buffer parts;
    struct map part_positions;

    bool is_open;
    uint64_t open_key;

    struct replay replay;
    struct map stacks_of_sites; // By process and site. It has only those that count.
    int64_t live;
    uint64_t peak_number;
};

static struct window *window_at(const struct reading *reading, size_t position)
{
    return &BUFFER_ITEMS(&reading->windows->each, struct window)[position];
}

static size_t window_count(const struct reading *reading)
{
    return BUFFER_COUNT(&reading->windows->each, struct window);
}

static struct stake *part_for(struct reading *reading, uint64_t id)
{
    struct stake *part = must_row(&reading->parts, &reading->part_positions, id + 1, sizeof *part);
    part->id = id;
    return part;
}

static void forget_parts(struct reading *reading)
{
    reading->parts.size = 0;
    map_free(&reading->part_positions);
}

// Stacks that differ only inside libraries are one line.
static void add_line(struct window_figure *figure, const struct stack *stack, int64_t amount)
{
    if (amount <= 0)
        return;
    BUFFER_FOR_EACH(struct window_line, line, &figure->lines) {
        if (innermost_users_frame(line->stack) == innermost_users_frame(stack)) {
            line->amount += (uint64_t)amount;
            return;
        }
    }
    *MUST_PUSH(&figure->lines, struct window_line) = (struct window_line){stack, (uint64_t)amount};
}

static void free_window(struct window *window)
{
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        buffer_free(&window->figures[figure].lines);
}

static void take_edge(struct reading *reading, const struct model *model, const struct event *edge)
{
    const char *name = totals_at(&model->catalog->tables[TABLE_RANGES], edge->row)->name,
               *pattern = reading->windows->pattern;
    if (!reading->is_open && edge->kind == EVENT_OF_RANGE_START &&
        (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0)) {
        reading->is_open = true;
        reading->open_key = edge->range_key;
        *MUST_PUSH(&reading->windows->each, struct window) =
            (struct window){set_add_text(&model->stacks->texts, name, strlen(name)),
                            model->process->pid, reading->process, .start_ns = edge->time_ns};
    } else if (reading->is_open && edge->kind == EVENT_OF_RANGE_END &&
               edge->range_key == reading->open_key) {
        struct window *window = window_at(reading, window_count(reading) - 1);
        window->end_ns = edge->time_ns;
        reading->is_open = false;
        BUFFER_FOR_EACH(const struct stake, part, &reading->parts)
            add_line(&window->figures[FIGURE_WAITS], stacks_resolve(model->stacks, part->id),
                     part->amount);
        forget_parts(reading);
        if (reading->windows->takes_last && window_count(reading) > reading->first + 1) {
            free_window(window - 1);
            window[-1] = *window;
            reading->windows->each.size -= sizeof *window;
        }
    }
}

static void take_event(void *state, const struct model *model, const struct activity *activity)
{
    struct reading *reading = state;
    const struct event *event = activity->event;
    if (event->kind == EVENT_OF_RANGE_START || event->kind == EVENT_OF_RANGE_END)
        take_edge(reading, model, event);
    if (!reading->is_open)
        return;
    struct window *window = window_at(reading, window_count(reading) - 1);
    window->is_partial |= event->kind == EVENT_OF_STOP;
    if (event->kind != EVENT_OF_CALL)
        return;
    bool is_work = event_has_effect(event, WORK_EFFECTS);
    window->launches += is_work;
    window->untimed += is_work && !activity->timing;
    window->device_ns += is_work ? activity->work_ns : 0;
    if (event_has_effect(event, WAIT_EFFECTS) ||
        (is_work && activity->flags & BLOCKS &&
         activity->flags & (GOES_TO_HOST | GOES_TO_DEVICE))) {
        window->figures[FIGURE_WAITS].total++;
        part_for(reading, event->stack)->amount++;
    }
}

static uint64_t site_key(const struct reading *reading, uint64_t site)
{
    return reading->process << 32 | site;
}

static void choose_sites(struct reading *reading, struct stacks *stacks, uint64_t since_ns)
{
    for (size_t id = 0; id < replay_site_count(&reading->replay); id++) {
        const struct replayed_site *site = replay_site(&reading->replay, id);
        bool is_tensor = site->kind == KIND_tensor;
        if (!site->is_defined || site->is_cache || site->device == DEVICE_NONE ||
            (!site->is_rest && site->last_made_ns < since_ns) ||
            (!is_tensor && kind_class(site->kind) != CLASS_MEMORY))
            continue;
        const struct stack *stack = stacks_resolve(stacks, site->stack);
        if (is_tensor ? !is_workspace(stack) : !owner_of(stack).is_library)
            must_put(&reading->stacks_of_sites, site_key(reading, id), (uintptr_t)stack);
    }
}

static void begin(void *state, struct model *model)
{
    (void)model;
    struct reading *reading = state;
    reading->process++;
}

static void end_finding(void *state, struct model *model)
{
    struct reading *reading = state;
    if (reading->is_open)
        reading->windows->each.size -= sizeof(struct window);
    reading->is_open = false;
    forget_parts(reading);
    uint64_t dropped = 0;
    BUFFER_FOR_EACH(const struct total, row, &model->catalog->tables[TABLE_CALLS].rows)
        dropped += row->dropped;
    if (reading->first < window_count(reading))
        choose_sites(reading, model->stacks, window_at(reading, reading->first)->start_ns);
    for (; reading->first < window_count(reading); reading->first++)
        window_at(reading, reading->first)->is_partial |=
            dropped || reading->replay.folded_changes || reading->replay.lost_objects;
}

// NULL after the process's last.
static struct window *current_window(const struct reading *reading)
{
    struct window *window =
        reading->current < window_count(reading) ? window_at(reading, reading->current) : NULL;
    return window && window->process == reading->process ? window : NULL;
}

static void close_window(struct reading *reading)
{
    struct window_figure *figures = current_window(reading)->figures;
    figures[FIGURE_LEAKED].total = reading->live > 0 ? (uint64_t)reading->live : 0;
    BUFFER_FOR_EACH(const struct stake, part, &reading->parts) {
        const struct stack *stack =
            as_pointer(map_get(&reading->stacks_of_sites, site_key(reading, part->id)));
        add_line(&figures[FIGURE_LEAKED], stack, part->amount);
        add_line(&figures[FIGURE_PEAK], stack,
                 part->peak_number == reading->peak_number ? part->at_peak : part->amount);
    }
    forget_parts(reading);
    reading->live = 0;
    reading->current++;
}

static void take_change(void *listener, uint64_t time_ns, uint64_t made_ns, uint32_t site,
                        uint64_t change)
{
    struct reading *reading = listener;
    struct window *window;
    while ((window = current_window(reading)) && time_ns > window->end_ns)
        close_window(reading);
    if (!window || made_ns < window->start_ns ||
        !map_get(&reading->stacks_of_sites, site_key(reading, site)))
        return;
    struct stake *part = part_for(reading, site);
    if (part->peak_number != reading->peak_number)
        part->at_peak = part->amount;
    part->peak_number = reading->peak_number;
    part->amount += (int64_t)change;
    reading->live += (int64_t)change;
    window->is_sampled |= replay_site(&reading->replay, site)->is_rest;
    if (reading->live > (int64_t)window->figures[FIGURE_PEAK].total) {
        window->figures[FIGURE_PEAK].total = (uint64_t)reading->live;
        reading->peak_number++;
    }
}

static void end_replaying(void *state, struct model *model)
{
    (void)model;
    while (current_window(state))
        close_window(state);
}

static int compare_lines(const void *a, const void *b)
{
    const struct window_line *first = a, *second = b;
    return (first->amount < second->amount) - (first->amount > second->amount);
}

int windows_read(struct windows *windows, char **paths, int count)
{
    struct reading *reading = must_have(calloc(1, sizeof *reading));
    reading->windows = windows;
    analysis_add_pass(&windows->analysis, replay_pass(&reading->replay));
    analysis_add_pass(&windows->analysis, (struct pass){reading, READS_EVENTS, .begin = begin,
                                                        .event = take_event, .end = end_finding});
    int status = analysis_read(&windows->analysis, paths, count);

    struct analysis again = {0};
    reading->process = 0;
    reading->replay.tell = take_change;
    reading->replay.listener = reading;
    analysis_add_pass(&again, replay_pass(&reading->replay));
    analysis_add_pass(&again, (struct pass){reading, .begin = begin, .end = end_replaying});
    inputs_are_read_again = true;
    if (windows->each.size)
        status |= analysis_read(&again, paths, count);
    inputs_are_read_again = false;
    BUFFER_FOR_EACH(struct window, window, &windows->each)
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            BUFFER_SORT(&window->figures[figure].lines, struct window_line, compare_lines);
    analysis_free(&again);
    buffer_free(&reading->parts);
    map_free(&reading->stacks_of_sites);
    free(reading);
    return status;
}

void windows_free(struct windows *windows)
{
    BUFFER_FOR_EACH(struct window, window, &windows->each)
        free_window(window);
    buffer_free(&windows->each);
    analysis_free(&windows->analysis);
}
