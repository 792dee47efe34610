// Answers for one window of a process, from its cells and from its devices' accounts.
#include "output/json.h"
#include "server/view.h"

enum {
    BUCKETS = 128,
    // Busy and each cause as measured, the same as estimated, and what is unknown.
    STATES = 2 * (1 + CAUSE_COUNT) + 1
};

struct row_sums {
    uint64_t count, timed, ns;
    uint64_t *histogram;
};

struct window_sums {
    const struct viewed_process *process;
    struct window window;
    struct row_sums *calls, *work, *groups;
    uint64_t *failures;
    struct row_sums findings[RULE_COUNT];
};

static void add_reading(struct row_sums *row, const struct cell *cell)
{
    row->histogram = row->histogram ?: zeros(BUCKETS, sizeof *row->histogram);
    row->histogram[cell->key.detail % BUCKETS] += cell->count;
    row->timed += cell->count;
}

static const struct viewed_group *group_at(const struct window_sums *sums, size_t position)
{
    return &BUFFER_ITEMS(&sums->process->groups, struct viewed_group)[position];
}

static void add_work(struct window_sums *sums, const struct cell *cell)
{
    struct row_sums *group = &sums->groups[cell->key.row];
    group->count += cell->key.kind == CELL_TIMED ? 0 : cell->count;
    if (cell->key.kind == CELL_LAUNCH)
        return;
    group->timed += cell->count;
    group->ns += cell->sum;
    add_reading(&sums->work[group_at(sums, cell->key.row)->row], cell);
}

static void estimate_work(struct window_sums *sums)
{
    BUFFER_FOR_EACH(const struct viewed_nodes, each, &sums->process->nodes)
        sums->groups[each->nodes].count += sums->groups[each->launches].count * each->count;
    for (size_t i = 0; i < BUFFER_COUNT(&sums->process->groups, struct viewed_group); i++) {
        const struct row_sums *group = &sums->groups[i];
        struct row_sums *row = &sums->work[group_at(sums, i)->row];
        row->count += group->count;
        row->ns += totals_whole(
            estimate_total_ns(group->count, group->timed, group->ns, group_at(sums, i)->mean_ns));
    }
    free(sums->groups);
}

static void add_cell(struct window_sums *sums, const struct cell *cell)
{
    if (cell->key.bin < sums->window.first_bin || cell->key.bin >= sums->window.end_bin)
        return;
    if (cell->key.kind == CELL_CALL) {
        sums->calls[cell->key.row].count += cell->count;
        sums->calls[cell->key.row].ns += cell->sum;
        if (cell->key.detail)
            add_reading(&sums->calls[cell->key.row], cell);
    } else if (cell->key.kind == CELL_FINDING) {
        sums->findings[cell->key.row].count += cell->count;
        sums->findings[cell->key.row].ns += cell->sum;
    } else if (cell->key.kind == CELL_ERROR) {
        sums->failures[cell->key.row] += cell->count;
    } else if (cell->key.kind <= CELL_NODE) {
        add_work(sums, cell);
    }
}

// It leaves the object open, and frees the histogram.
static void open_row(struct json *json, size_t position, struct row_sums *row)
{
    json_object(json, NULL);
    json_number(json, "row", position);
    json_number(json, "count", row->count);
    json_number(json, "timed", row->timed);
    json_number(json, "total_ns", row->ns);
    json_array(json, "histogram");
    for (unsigned bucket = 2; row->histogram && bucket < BUCKETS; bucket++)
        if (row->histogram[bucket])
            print_numbers(json, NULL, (uint64_t[]){bucket_floor_ns(bucket), row->histogram[bucket]},
                          2);
    json_end(json);
    free(row->histogram);
}

static void print_calls(struct json *json, const struct window_sums *sums)
{
    json_array(json, "calls");
    for (size_t i = 0; i < sums->process->call_rows; i++) {
        if (sums->calls[i].count) {
            open_row(json, i, &sums->calls[i]);
            json_end(json);
        }
    }
    json_end(json);
    free(sums->calls);
}

static void print_work(struct json *json, const struct window_sums *sums)
{
    const struct viewed_process *process = sums->process;
    size_t count = BUFFER_COUNT(&process->bounds, struct viewed_bound);
    uint64_t *ran_ns = zeros(count, sizeof *ran_ns);
    paths_print_window(json, &process->paths, &process->cells, &sums->window, ran_ns);
    json_array(json, "work");
    for (size_t i = 0; i < count; i++) {
        const struct viewed_bound *bound = &BUFFER_ITEMS(&process->bounds, struct viewed_bound)[i];
        if (!sums->work[i].count && !sums->work[i].timed && !ran_ns[i])
            continue;
        open_row(json, i, &sums->work[i]);
        json_number(json, "ran_ns", ran_ns[i]);
        json_number_if(json, "run_error_ns",
                       bound->error_ns + sharing_error_ns(bound->ns, process->shared_ns),
                       bound->is_known);
        json_end(json);
    }
    json_end(json);
    free(ran_ns);
    free(sums->work);
}

static void print_findings(struct json *json, const struct window_sums *sums)
{
    json_object(json, "findings");
    for (enum rule_id id = 0; id < RULE_COUNT; id++)
        if (sums->findings[id].count || sums->findings[id].ns)
            json_number(json, rules[id]->name, sums->findings[id].ns);
    json_end(json);
}

static uint64_t point_end_ns(const struct window_sums *sums, size_t points)
{
    const struct window *window = &sums->window;
    uint64_t bin = min_u64(window->first_bin + points * window->bins_per_point, window->end_bin);
    return min_u64(bin * cells_bin_ns(&sums->process->cells), sums->process->duration_ns);
}

static void read_states(const struct window_sums *sums, const struct device *device,
                        size_t first_point, size_t end_point, uint64_t states[STATES])
{
    uint64_t start_ns = sums->process->start_ns;
    struct device_usage usage =
        device_usage_between(device, start_ns + point_end_ns(sums, first_point),
                             start_ns + point_end_ns(sums, end_point));
    const struct time_split *splits[] = {&usage.measured, &usage.estimated};
    for (size_t i = 0; i < COUNT_OF(splits); i++) {
        *states++ = splits[i]->busy_ns;
        for (size_t cause = 0; cause < CAUSE_COUNT; cause++)
            *states++ = splits[i]->idle.ns[cause];
    }
    *states = usage_unknown_ns(&usage);
}

static void print_device(struct json *json, const struct window_sums *sums,
                         const struct viewed_device *device)
{
    uint64_t whole[STATES], points[MOST_POINTS][STATES];
    read_states(sums, &device->accounts, 0, sums->window.points, whole);
    for (size_t i = 0; i < sums->window.points; i++)
        read_states(sums, &device->accounts, i, i + 1, points[i]);
    json_object(json, NULL);
    json_number(json, "device", device->ordinal);
    json_array(json, "states");
    for (size_t state = 0; state < STATES; state++) {
        json_object(json, NULL);
        json_number(json, "total_ns", whole[state]);
        json_array(json, "permille");
        for (size_t i = 0; i < sums->window.points && whole[state]; i++)
            json_fixed(json, NULL,
                       1000 * (double)points[i][state] /
                           (double)max_u64(point_end_ns(sums, i + 1) - point_end_ns(sums, i), 1),
                       0);
        json_end(json);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

static void print_series(struct json *json, const struct window_sums *sums)
{
    json_array(json, "edges_ns");
    for (size_t i = 0; i <= sums->window.points; i++)
        json_number(json, NULL, point_end_ns(sums, i));
    json_end(json);
    json_array(json, "steps");
    BUFFER_FOR_EACH(const struct round, step, &sums->process->steps) {
        uint64_t at_ns = step->start_ns - sums->process->start_ns;
        if (at_ns + step->duration_ns > point_end_ns(sums, 0) &&
            at_ns < point_end_ns(sums, sums->window.points))
            print_numbers(json, NULL, (uint64_t[]){step->number, at_ns, step->duration_ns}, 3);
    }
    json_end(json);
}

static struct window window_of(const struct viewed_process *process, uint64_t from_ns,
                               uint64_t to_ns)
{
    uint64_t bin_ns = cells_bin_ns(&process->cells);
    size_t first = min_u64(from_ns, process->duration_ns - 1) / bin_ns;
    size_t end = max_u64(min_u64(to_ns - (to_ns > 0), process->duration_ns) / bin_ns, first) + 1;
    size_t bins_per_point = (end - first + MOST_POINTS - 1) / MOST_POINTS;
    return (struct window){first, end, bins_per_point,
                           (end - first + bins_per_point - 1) / bins_per_point};
}

void view_print_window(FILE *out, const struct viewed_process *process, uint64_t from_ns,
                       uint64_t to_ns)
{
    struct window_sums *sums = &(struct window_sums){
        process,
        window_of(process, from_ns, to_ns),
        zeros(process->call_rows, sizeof(struct row_sums)),
        zeros(BUFFER_COUNT(&process->bounds, struct viewed_bound), sizeof(struct row_sums)),
        zeros(BUFFER_COUNT(&process->groups, struct viewed_group), sizeof(struct row_sums)),
        .failures = zeros(process->failure_count, sizeof(uint64_t))};
    BUFFER_FOR_EACH(const struct cell, cell, &process->cells.all)
        add_cell(sums, cell);
    estimate_work(sums);

    struct json *json = &(struct json){.file = out, .is_compact = true};
    json_object(json, NULL);
    json_number(json, "from_ns", point_end_ns(sums, 0));
    json_number(json, "to_ns", point_end_ns(sums, sums->window.points));
    print_series(json, sums);
    json_array(json, "devices");
    BUFFER_FOR_EACH(const struct viewed_device, device, &process->devices)
        print_device(json, sums, device);
    json_end(json);
    print_calls(json, sums);
    print_work(json, sums);
    print_findings(json, sums);
    print_sparse(json, "failures", sums->failures, process->failure_count);
    holdings_print_window(json, &process->memory, &process->cells, &sums->window);
    json_end(json);
}
