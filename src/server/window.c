// Adds up a process's cells for one window.
#include "output/json.h"
#include "server/view.h"

#include <stdlib.h>

enum {
    MOST_POINTS = 200,
    BUCKETS = 128
};

struct row_sums {
    uint64_t count, timed, ns;
    double guessed_ns; // For what was not timed.
    uint64_t *histogram;
};

struct window_sums {
    const struct viewed_process *process;
    size_t first_bin, end_bin, bins_per_point, points;
    struct row_sums *calls, *work;
    uint64_t *failures;
    uint64_t (*states[MAX_DEVICES])[STATE_COUNT];        // For each point, and then for them all.
    uint64_t *live_before, *growth;                      // By site.
    uint64_t memory[MEMORY_OWNERS + 1][MOST_POINTS + 1]; // Before the window, and then each change.
};

static void *zeros(size_t count, size_t size)
{
    return must_have(calloc(count + 1, size));
}

static void add_reading(struct row_sums *row, const struct cell *cell)
{
    row->ns += cell->sum;
    if (!cell->key.detail)
        return;
    row->histogram = row->histogram ?: zeros(BUCKETS, sizeof *row->histogram);
    row->histogram[cell->key.detail % BUCKETS] += cell->count;
    row->timed += cell->count;
}

static void add_work(struct window_sums *sums, const struct cell *cell)
{
    const struct viewed_group *group =
        &BUFFER_ITEMS(&sums->process->groups, struct viewed_group)[cell->key.row];
    struct row_sums *row = &sums->work[group->row];
    row->count += cell->key.kind == CELL_TIMED ? 0 : cell->count;
    if (cell->key.kind != CELL_NODE)
        row->guessed_ns +=
            (cell->key.kind == CELL_LAUNCH ? 1 : -1) * (double)cell->count * group->mean_ns;
    add_reading(row, cell);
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
    if (!site->is_cache)
        (place ? sums->growth : sums->live_before)[cell->key.row] += cell->sum;
}

static void add_cell(struct window_sums *sums, const struct cell *cell)
{
    bool is_early = cell->key.bin < sums->first_bin;
    if (cell->key.bin >= sums->end_bin || (is_early && cell->key.kind != CELL_MEMORY))
        return;
    size_t point = is_early ? 0 : (cell->key.bin - sums->first_bin) / sums->bins_per_point;
    if (cell->key.kind == CELL_MEMORY) {
        add_memory(sums, cell, is_early ? 0 : point + 1);
    } else if (cell->key.kind == CELL_CALL) {
        sums->calls[cell->key.row].count += cell->count;
        add_reading(&sums->calls[cell->key.row], cell);
    } else if (cell->key.kind == CELL_ERROR) {
        sums->failures[cell->key.row] += cell->count;
    } else if (cell->key.kind == CELL_DEVICE) {
        uint64_t(**states)[STATE_COUNT] = &sums->states[cell->key.row];
        *states = *states ?: zeros(MOST_POINTS, sizeof **states);
        (*states)[point][cell->key.detail] += cell->sum;
        (*states)[sums->points][cell->key.detail] += cell->sum;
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
            json_number(json, "total_ns", row->ns + totals_whole(row->guessed_ns));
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

// What the model does not take for idle, it takes for busy.
static uint64_t state_ns(const uint64_t states[STATE_COUNT], unsigned state)
{
    uint64_t ns = states[state];
    for (unsigned idle = STATE_GUESSED_IDLE; state == STATE_UNMEASURED && idle < STATE_COUNT;
         idle++)
        ns -= min_u64(ns, states[idle]);
    return ns;
}

static uint64_t point_end_ns(const struct window_sums *sums, size_t points)
{
    uint64_t bin = min_u64(sums->first_bin + points * sums->bins_per_point, sums->end_bin);
    return min_u64(bin * cells_bin_ns(&sums->process->cells), sums->process->duration_ns);
}

static void print_devices(struct json *json, const struct window_sums *sums)
{
    json_array(json, "devices");
    for (size_t device = 0; device < MAX_DEVICES; device++) {
        if (!sums->states[device])
            continue;
        json_object(json, NULL);
        json_number(json, "device", device);
        json_array(json, "states");
        for (unsigned state = 0; state < STATE_COUNT; state++) {
            uint64_t total_ns = state_ns(sums->states[device][sums->points], state);
            json_object(json, NULL);
            json_number(json, "total_ns", total_ns);
            json_array(json, "permille");
            for (size_t i = 0; i < sums->points && total_ns; i++) {
                double width_ns =
                    (double)max_u64(point_end_ns(sums, i + 1) - point_end_ns(sums, i), 1);
                json_fixed(json, NULL,
                           1000 * (double)state_ns(sums->states[device][i], state) / width_ns, 0);
            }
            json_end(json);
            json_end(json);
        }
        json_end(json);
        json_end(json);
        free(sums->states[device]);
    }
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
    BUFFER_FOR_EACH(const struct step_point, step, &sums->process->steps) {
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
    sums->failures = zeros(process->failure_count, sizeof(uint64_t));
    sums->live_before = zeros(sites, sizeof(uint64_t));
    sums->growth = zeros(sites, sizeof(uint64_t));
    BUFFER_FOR_EACH(const struct cell, cell, &process->cells.all)
        add_cell(sums, cell);

    struct json *json = &(struct json){.file = out, .is_compact = true};
    json_object(json, NULL);
    json_number(json, "from_ns", point_end_ns(sums, 0));
    json_number(json, "to_ns", point_end_ns(sums, sums->points));
    print_series(json, sums);
    print_devices(json, sums);
    print_rows(json, "calls", sums->calls, process->call_rows);
    print_rows(json, "work", sums->work, process->work_rows);
    print_sparse(json, "failures", sums->failures, process->failure_count);
    for (size_t i = 0; i < sites; i++)
        sums->live_before[i] += sums->growth[i];
    print_sparse(json, "live", sums->live_before, sites);
    print_sparse(json, "growth", sums->growth, sites);
    json_end(json);
    free(sums);
}
