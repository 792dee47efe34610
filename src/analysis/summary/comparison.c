#include "analysis/summary/comparison.h"

#include <math.h>
#include <stdlib.h>

// Two runs of one program differ by about this much, however long they are.
#define RUN_NOISE 0.03
#define STANDARD_ERRORS 3
// A row that is less of the run than this cannot fail a check.
#define LEAST_SHARE 0.01
#define LEAST_BYTES (1.0 * MIB)

const char *const gate_names[] = {"time", "peak", "leaks", "kernels", "new-kernels", "device-time"};

struct run {
    double steps, launches, working_ns;
    double step_ns, step_noise_ns; // Means over its processes.
    double stepping_processes;
};

static struct run sum_up(const struct summary *summary)
{
    struct run run = {0};
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes) {
        const struct process_figures *figures = &process->figures;
        run.steps += (double)figures->steps.count;
        run.launches += (double)figures->launches;
        run.working_ns += (double)figures->working_ns;
        run.step_ns += (double)figures->steps.median_ns;
        run.step_noise_ns += (double)steps_median_error_ns(&figures->steps);
        run.stepping_processes += figures->steps.count > 0;
    }
    run.step_ns /= fmax(run.stepping_processes, 1);
    run.step_noise_ns /= fmax(run.stepping_processes, 1);
    return run;
}

static void add(struct comparison *comparison, struct difference difference)
{
    double change = difference.values[1] - difference.values[0];
    if (fabs(change) > fmax(difference.noise, comparison->threshold * difference.values[0]))
        difference.judgement = change > 0 ? IS_WORSE : IS_BETTER;
    difference.fails = difference.gate & comparison->gates && difference.judgement == IS_WORSE;
    comparison->failures += difference.fails;
    *(struct difference *)must_push(&comparison->differences, sizeof difference) = difference;
}

// A row's time, and the variance that its single readings give that.
struct amount {
    double count, ns, variance;
};

static struct amount amount_of(const struct total *row, bool is_on_device)
{
    if (!row)
        return (struct amount){0};
    double readings = (double)(is_on_device ? row->timed : row->count - row->folded - row->dropped);
    double sum = (double)(is_on_device ? row->measured_ns : row->host_ns),
           mean = sum / fmax(readings, 1);
    double squares = is_on_device ? row->device_squares : row->host_squares;
    double spread = readings < 2 ? mean * mean : fmax(0, squares - sum * mean) / (readings - 1);
    double count = (double)(row->count + row->in_graphs), ns = is_on_device ? row->device_ns : sum;
    double weight = is_on_device ? count : readings;
    return (struct amount){count, ns, weight * weight * spread / fmax(readings, 1)};
}

// What a run does only at its start is the same in a run of any length, and is not divided.
static bool is_one_off(const struct comparison *comparison, const struct amount amounts[2])
{
    const double *lengths = comparison->lengths;
    double as_is = fabs(amounts[1].count - amounts[0].count) / fmax(amounts[0].count, 1);
    double divided = fabs(amounts[1].count / lengths[1] - amounts[0].count / lengths[0]) /
                     (fmax(amounts[0].count, 1) / lengths[0]);
    return as_is < divided / 4;
}

static double time_of_run(const struct comparison *comparison)
{
    return BUFFER_ITEMS(&comparison->differences, struct difference)->values[0];
}

static double noise_of_row(const struct comparison *comparison, double sampling_noise, double value)
{
    return fmax(sampling_noise + RUN_NOISE * value, LEAST_SHARE / 10 * time_of_run(comparison));
}

// Its nodes were not timed, or else its trace does not know what its graphs hold.
static bool lacks_time_in_graphs(const struct total *row, const struct total *other)
{
    return row->in_graphs ? row->unguessed : row->captured && other && other->in_graphs;
}

// Of all work on the device, for each unit.
struct work_sum {
    double ns[2], variance;
};

static void compare_row(struct comparison *comparison, const struct total *const rows[2],
                        enum change_kind kind, struct work_sum *device)
{
    bool is_on_device = kind == CHANGE_OF_KERNEL, has_times = true;
    struct amount amounts[] = {amount_of(rows[0], is_on_device), amount_of(rows[1], is_on_device)};
    struct difference difference = {kind, .name = (rows[0] ?: rows[1])->name};
    difference.is_start_up = !is_on_device && comparison->basis == PER_STEP &&
                             !(rows[0] && rows[0]->steady_processes) &&
                             !(rows[1] && rows[1]->steady_processes);
    bool is_once =
        difference.is_start_up || (rows[0] && rows[1] && is_one_off(comparison, amounts));
    double variance = 0;
    for (size_t i = 0; i < 2; i++) {
        double length = comparison->lengths[is_once ? 0 : i];
        difference.values[i] = amounts[i].ns / length;
        difference.counts[i] = amounts[i].count / length;
        variance += amounts[i].variance / length / length;
        if (!is_on_device || !rows[i])
            continue;
        has_times &= total_has_device_time(rows[i]) && !lacks_time_in_graphs(rows[i], rows[!i]);
        // A graph's launch has the time of its nodes.
        double outside = (double)rows[i]->count / fmax(amounts[i].count, 1);
        device->ns[i] += outside * difference.values[i];
        device->variance += outside * outside * amounts[i].variance / length / length;
    }
    difference.noise =
        noise_of_row(comparison, STANDARD_ERRORS * sqrt(variance), difference.values[0]);
    if (is_on_device && !is_once &&
        difference.values[1] - difference.values[0] >= LEAST_SHARE * time_of_run(comparison))
        difference.gate = rows[0] ? GATE_KERNELS : GATE_NEW_KERNELS;
    if (has_times)
        add(comparison, difference);
}

static void compare_table(struct comparison *comparison, const struct summary runs[2],
                          enum table table, struct work_sum *device)
{
    enum change_kind kind = table == TABLE_CALLS ? CHANGE_OF_CALL : CHANGE_OF_KERNEL;
    BUFFER_FOR_EACH(const struct total, row, &runs[0].tables[table].rows)
        compare_row(
            comparison,
            (const struct total *[]){row, totals_find(&runs[1].tables[table], row->name, "")}, kind,
            device);
    BUFFER_FOR_EACH(const struct total, row, &runs[1].tables[table].rows)
        if (!totals_find(&runs[0].tables[table], row->name, ""))
            compare_row(comparison, (const struct total *[]){NULL, row}, kind, device);
}

// Their kernels already decide whether a check fails.
static void compare_hotspot(struct comparison *comparison, const struct hotspot *const rows[2],
                            enum change_kind kind)
{
    const struct hotspot *either = rows[1] ?: rows[0];
    struct difference difference = {kind, either->name,
                                    .frames = kind == CHANGE_OF_LINE ? either->frames : NULL};
    struct amount amounts[2];
    for (size_t i = 0; i < 2; i++)
        amounts[i] =
            rows[i] ? (struct amount){(double)rows[i]->sums.count, .ns = (double)rows[i]->sums.ns}
                    : (struct amount){0};
    bool is_once = rows[0] && rows[1] && is_one_off(comparison, amounts);
    for (size_t i = 0; i < 2; i++) {
        double length = comparison->lengths[is_once ? 0 : i];
        difference.values[i] = amounts[i].ns / length;
        difference.counts[i] = amounts[i].count / length;
        difference.noise =
            hypot(difference.noise, rows[i] ? (double)rows[i]->sums.noise_ns / length : 0);
    }
    difference.noise = noise_of_row(comparison, difference.noise, difference.values[0]);
    if (amounts[0].count || amounts[1].count)
        add(comparison, difference);
}

// A run with no places at all, as from an early release, would make every line new or gone.
static void compare_hotspots(struct comparison *comparison, const struct summary runs[2],
                             enum grouping grouping)
{
    enum change_kind kind = grouping == BY_LINE ? CHANGE_OF_LINE : CHANGE_OF_OPERATOR;
    const struct hotspots *a = &runs[0].hotspots[grouping], *b = &runs[1].hotspots[grouping];
    if (2 * a->rest.ns > a->total_ns || 2 * b->rest.ns > b->total_ns)
        return;
    BUFFER_FOR_EACH(const struct hotspot, row, &a->rows)
        compare_hotspot(comparison, (const struct hotspot *[]){row, hotspots_find(b, row->key)},
                        kind);
    BUFFER_FOR_EACH(const struct hotspot, row, &b->rows)
        if (!hotspots_find(a, row->key))
            compare_hotspot(comparison, (const struct hotspot *[]){NULL, row}, kind);
}

static void compare_times(struct comparison *comparison, const struct run runs[2])
{
    bool have_steps = runs[0].steps && runs[1].steps;
    bool are_alike = fabs(runs[1].launches - runs[0].launches) <= RUN_NOISE * runs[0].launches ||
                     !runs[0].launches || !runs[1].launches;
    comparison->basis = have_steps ? PER_STEP : (are_alike ? PER_RUN : PER_LAUNCH);
    static const char *const names[] = {"Step time", "Working time",
                                        "Working time for each launch"};
    struct difference time = {CHANGE_OF_RUN, names[comparison->basis], .gate = GATE_TIME};
    for (size_t i = 0; i < 2; i++) {
        comparison->lengths[i] = have_steps ? runs[i].steps : (are_alike ? 1 : runs[i].launches);
        time.values[i] = have_steps ? runs[i].step_ns : runs[i].working_ns / comparison->lengths[i];
    }
    // A single reading says nothing of its own spread, and a short one is mostly chance.
    time.noise = RUN_NOISE * time.values[0] +
                 (have_steps ? hypot(runs[0].step_noise_ns, runs[1].step_noise_ns)
                             : 10.0 * NS_PER_MS / comparison->lengths[0]);
    add(comparison, time);
}

static int compare_differences(const void *a, const void *b)
{
    const struct difference *first = a, *second = b;
    double sizes[] = {fabs(first->values[1] - first->values[0]),
                      fabs(second->values[1] - second->values[0])};
    return (first->kind > second->kind) - (first->kind < second->kind) ?: (sizes[0] < sizes[1]) - (sizes[0] > sizes[1]) ?: strcmp(first->name, second->name);
}

static void compare_bytes(struct comparison *comparison, const char *name, uint64_t a, uint64_t b,
                          enum gate gate)
{
    add(comparison, (struct difference){CHANGE_OF_RUN,
                                        name,
                                        UNIT_IS_BYTES,
                                        {(double)a, (double)b},
                                        .noise = LEAST_BYTES,
                                        .gate = gate});
}

static void compare_device_times(struct comparison *comparison, const struct work_sum *device)
{
    static const char *const names[] = {"Device time for each step", "Device time",
                                        "Device time for each launch"};
    comparison->lacks_device_time = device->ns[0] <= 0 || device->ns[1] <= 0;
    double noise =
        noise_of_row(comparison, STANDARD_ERRORS * sqrt(device->variance), device->ns[0]);
    if (!comparison->lacks_device_time)
        add(comparison, (struct difference){CHANGE_OF_RUN,
                                            names[comparison->basis],
                                            UNIT_IS_NS,
                                            {device->ns[0], device->ns[1]},
                                            .noise = noise,
                                            .gate = GATE_DEVICE_TIME});
}

void compare_runs(struct comparison *comparison, const struct summary runs[2], double threshold,
                  unsigned gates)
{
    *comparison = (struct comparison){.threshold = threshold, .gates = gates};
    compare_times(comparison, (const struct run[]){sum_up(&runs[0]), sum_up(&runs[1])});
    compare_bytes(comparison, "Peak memory", runs[0].grand.peak_bytes, runs[1].grand.peak_bytes,
                  GATE_PEAK);
    compare_bytes(comparison, "Memory never freed", runs[0].grand.unfreed_bytes,
                  runs[1].grand.unfreed_bytes, GATE_LEAKS);
    size_t in_order = BUFFER_COUNT(&comparison->differences, struct difference);
    static const enum table tables[] = {TABLE_KERNELS, TABLE_COPIES, TABLE_OTHER_WORK, TABLE_CALLS};
    struct work_sum device = {{0}, 0};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        compare_table(comparison, runs, tables[i], &device);
    compare_device_times(comparison, &device);
    compare_hotspots(comparison, runs, BY_LINE);
    compare_hotspots(comparison, runs, BY_OPERATOR);
    qsort(BUFFER_ITEMS(&comparison->differences, struct difference) + in_order,
          BUFFER_COUNT(&comparison->differences, struct difference) - in_order,
          sizeof(struct difference), compare_differences);
}
