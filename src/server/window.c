// Answers for one window of a process, from its cells and from its devices' accounts.
#include "output/json.h"
#include "server/view.h"

enum {
    MOST_POINTS = 200,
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
    size_t first_bin, end_bin, bins_per_point, points;
    struct row_sums *calls, *work, *groups;
    uint64_t *failures;
    uint64_t *live, *growth;                             // By site.
    uint64_t memory[MEMORY_OWNERS + 1][MOST_POINTS + 1]; // Before the window, and then each change.
};

static void *zeros(size_t count, size_t size)
{
    return must_have(calloc(count + 1, size));
}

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

// A tensor takes its bytes out of the cache's band, which is the first if there is one.
static void add_memory(struct window_sums *sums, const struct cell *cell, size_t place)
{
    const struct viewed_site *site =
        &BUFFER_ITEMS(&sums->process->sites, struct viewed_site)[cell->key.row];
    if (site->owner == NO_OWNER)
        return;
    sums->memory[site->owner][place] += cell->sum;
    sums->memory[0][place] -= site->is_tensor && sums->process->has_tensors ? cell->sum : 0;
    if (site->is_cache)
        return;
    sums->live[cell->key.row] += cell->sum;
    // The view of `cutrace leaks --from --to`, in bins.
    struct memory_view growth = {VIEW_LIVE, sums->first_bin, .to_ns = sums->end_bin - 1};
    sums->growth[cell->key.row] +=
        view_selects(&growth, cell->key.born, cell->key.bin) ? cell->sum : 0;
}

static void add_cell(struct window_sums *sums, const struct cell *cell)
{
    bool is_early = cell->key.bin < sums->first_bin;
    if (cell->key.bin >= sums->end_bin || (is_early && cell->key.kind != CELL_MEMORY))
        return;
    if (cell->key.kind == CELL_MEMORY) {
        add_memory(sums, cell,
                   is_early ? 0 : 1 + (cell->key.bin - sums->first_bin) / sums->bins_per_point);
    } else if (cell->key.kind == CELL_CALL) {
        sums->calls[cell->key.row].count += cell->count;
        sums->calls[cell->key.row].ns += cell->sum;
        if (cell->key.detail)
            add_reading(&sums->calls[cell->key.row], cell);
    } else if (cell->key.kind == CELL_ERROR) {
        sums->failures[cell->key.row] += cell->count;
    } else {
        add_work(sums, cell);
    }
}

static void print_tuple(struct json *json, const uint64_t *values, size_t count)
{
    json_array(json, NULL);
    for (size_t i = 0; i < count; i++)
        json_number(json, NULL, values[i]);
    json_end(json);
}

// It frees them.
static void print_rows(struct json *json, const char *key, struct row_sums *rows, size_t count)
{
    json_array(json, key);
    for (size_t i = 0; i < count; i++) {
        struct row_sums *row = &rows[i];
        if (row->count) {
            json_object(json, NULL);
            json_number(json, "row", i);
            json_number(json, "count", row->count);
            json_number(json, "timed", row->timed);
            json_number(json, "total_ns", row->ns);
            json_array(json, "histogram");
            for (unsigned bucket = 2; row->histogram && bucket < BUCKETS; bucket++)
                if (row->histogram[bucket])
                    print_tuple(json, (uint64_t[]){bucket_floor_ns(bucket), row->histogram[bucket]},
                                2);
            json_end(json);
            json_end(json);
        }
        free(row->histogram);
    }
    json_end(json);
    free(rows);
}

// Pairs of a position and a value, for those above zero. It frees them.
static void print_sparse(struct json *json, const char *key, uint64_t *values, size_t count)
{
    json_array(json, key);
    for (size_t i = 0; i < count; i++)
        if ((int64_t)values[i] > 0)
            print_tuple(json, (uint64_t[]){i, values[i]}, 2);
    json_end(json);
    free(values);
}

static uint64_t point_end_ns(const struct window_sums *sums, size_t points)
{
    uint64_t bin = min_u64(sums->first_bin + points * sums->bins_per_point, sums->end_bin);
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
    read_states(sums, &device->accounts, 0, sums->points, whole);
    for (size_t i = 0; i < sums->points; i++)
        read_states(sums, &device->accounts, i, i + 1, points[i]);
    json_object(json, NULL);
    json_number(json, "device", device->ordinal);
    json_array(json, "states");
    for (size_t state = 0; state < STATES; state++) {
        json_object(json, NULL);
        json_number(json, "total_ns", whole[state]);
        json_array(json, "permille");
        for (size_t i = 0; i < sums->points && whole[state]; i++)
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
    for (size_t i = 0; i <= sums->points; i++)
        json_number(json, NULL, point_end_ns(sums, i));
    json_end(json);
    json_array(json, "memory");
    for (size_t owner = 0; owner <= MEMORY_OWNERS; owner++) {
        uint64_t bytes = 0;
        json_array(json, NULL);
        for (size_t i = 0; i <= sums->points; i++) {
            bytes += sums->memory[owner][i];
            json_number(json, NULL, (int64_t)bytes > 0 ? bytes : 0);
        }
        json_end(json);
    }
    json_end(json);
    json_array(json, "steps");
    BUFFER_FOR_EACH(const struct round, step, &sums->process->steps) {
        uint64_t at_ns = step->start_ns - sums->process->start_ns;
        if (at_ns >= point_end_ns(sums, 0) && at_ns < point_end_ns(sums, sums->points))
            print_tuple(json, (uint64_t[]){step->number, at_ns, step->duration_ns}, 3);
    }
    json_end(json);
}

void view_print_window(FILE *out, const struct viewed_process *process, uint64_t from_ns,
                       uint64_t to_ns)
{
    uint64_t bin_ns = cells_bin_ns(&process->cells), last_ns = process->duration_ns - 1;
    size_t sites = BUFFER_COUNT(&process->sites, struct viewed_site);
    struct window_sums *sums = zeros(0, sizeof *sums);
    sums->process = process;
    sums->first_bin = min_u64(from_ns, last_ns) / bin_ns;
    sums->end_bin =
        max_u64(min_u64(to_ns - (to_ns > 0), process->duration_ns) / bin_ns, sums->first_bin) + 1;
    sums->bins_per_point = (sums->end_bin - sums->first_bin + MOST_POINTS - 1) / MOST_POINTS;
    sums->points =
        (sums->end_bin - sums->first_bin + sums->bins_per_point - 1) / sums->bins_per_point;
    sums->calls = zeros(process->call_rows, sizeof *sums->calls);
    sums->work = zeros(process->work_rows, sizeof *sums->work);
    sums->groups = zeros(BUFFER_COUNT(&process->groups, struct viewed_group), sizeof *sums->groups);
    sums->failures = zeros(process->failure_count, sizeof(uint64_t));
    sums->live = zeros(sites, sizeof(uint64_t));
    sums->growth = zeros(sites, sizeof(uint64_t));
    BUFFER_FOR_EACH(const struct cell, cell, &process->cells.all)
        add_cell(sums, cell);
    estimate_work(sums);

    struct json *json = &(struct json){.file = out, .is_compact = true};
    json_object(json, NULL);
    json_number(json, "from_ns", point_end_ns(sums, 0));
    json_number(json, "to_ns", point_end_ns(sums, sums->points));
    print_series(json, sums);
    json_array(json, "devices");
    BUFFER_FOR_EACH(const struct viewed_device, device, &process->devices)
        print_device(json, sums, device);
    json_end(json);
    print_rows(json, "calls", sums->calls, process->call_rows);
    print_rows(json, "work", sums->work, process->work_rows);
    print_sparse(json, "failures", sums->failures, process->failure_count);
    print_sparse(json, "live", sums->live, sites);
    print_sparse(json, "growth", sums->growth, sites);
    json_end(json);
    free(sums);
}
