#include "analysis/memory/trend.h"

#include <stdlib.h>

#define SHORTEST_GROWTH_NS (10 * NS_PER_MS)
enum {
    PARTS = 8,
    STEADY_RISES = 5, // Of the seven steps between the parts.
    SETTLED_RISES = 2,
    SHORTEST_SHARE_OF_RUN = 50
};

// The bucket that holds the run's end is left out, since the program may clean up in it.
static uint64_t floor_between(const struct trend *trend, uint64_t from_ns, uint64_t to_ns,
                              uint64_t end_ns)
{
    if (!trend->width_ns || from_ns < trend->origin_ns)
        return 0;
    size_t limit = max_u64(1, trend_bucket_at(trend, end_ns));
    size_t first = min_u64(trend_bucket_at(trend, from_ns), limit - 1);
    size_t end = min_u64(min_u64(trend_bucket_at(trend, to_ns), limit), TREND_BUCKETS + 1);
    uint64_t floor = trend_floor_at(trend, first);
    for (size_t bucket = first; bucket < end; bucket++)
        floor = min_u64(floor, trend_floor_at(trend, bucket));
    return floor;
}

uint64_t trend_last_floor(const struct trend *trend, uint64_t end_ns)
{
    return floor_between(trend, end_ns, end_ns, end_ns);
}

struct eighths {
    uint64_t floors[PARTS];
    uint64_t part_ns;
    int rises, falls;
};

static struct eighths measure(const struct trend *const *trends, size_t count, uint64_t from_ns,
                              uint64_t end_ns)
{
    struct eighths eighths = {.part_ns = (end_ns - from_ns) / PARTS};
    for (size_t part = 0; part < PARTS; part++) {
        uint64_t start_ns = from_ns + part * eighths.part_ns;
        for (size_t i = 0; i < count; i++)
            eighths.floors[part] +=
                floor_between(trends[i], start_ns, start_ns + eighths.part_ns, end_ns);
        eighths.rises += part > 0 && eighths.floors[part] > eighths.floors[part - 1];
        eighths.falls += part > 0 && eighths.floors[part] < eighths.floors[part - 1];
    }
    return eighths;
}

static double slope_per_second(const struct eighths *eighths)
{
    double covariance = 0, spread = 0;
    for (size_t part = 0; part < PARTS; part++) {
        double distance = (double)part - (PARTS - 1) / 2.0;
        covariance += distance * (double)eighths->floors[part];
        spread += distance * distance;
    }
    return covariance / spread * (double)NS_PER_SECOND / (double)eighths->part_ns;
}

static int compare_steps(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

double trend_usual_rate(const struct trend *trend, uint64_t from_ns, uint64_t end_ns)
{
    struct eighths eighths = measure(&trend, 1, from_ns, end_ns);
    double steps[PARTS - 1];
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        steps[i] = (double)eighths.floors[i + 1] - (double)eighths.floors[i];
    qsort(steps, COUNT_OF(steps), sizeof *steps, compare_steps);
    double middle = (steps[2] + steps[3] + steps[4]) / 3;
    return middle * (double)NS_PER_SECOND / (double)max_u64(eighths.part_ns, 1);
}

// The highest that it stayed before a time.
static uint64_t earlier_record(const struct trend *const *trends, size_t count, uint64_t first_ns,
                               uint64_t until_ns)
{
    uint64_t record = 0, step_ns = (until_ns - first_ns) / TREND_BUCKETS;
    for (size_t step = 0; step_ns && step < TREND_BUCKETS; step++) {
        uint64_t sum = 0, time_ns = first_ns + step * step_ns;
        for (size_t i = 0; i < count; i++)
            sum += floor_between(trends[i], time_ns, time_ns, until_ns);
        record = max_u64(record, sum);
    }
    return record;
}

struct growth trend_judge(const struct trend *const *trends, size_t count, uint64_t run_start_ns,
                          uint64_t run_end_ns)
{
    uint64_t first_ns = run_end_ns;
    for (size_t i = 0; i < count; i++)
        if (trends[i]->width_ns)
            first_ns = min_u64(first_ns, trends[i]->origin_ns);
    uint64_t run_ns = run_end_ns - min_u64(run_start_ns, run_end_ns);
    uint64_t shortest_ns = max_u64(SHORTEST_GROWTH_NS, run_ns / SHORTEST_SHARE_OF_RUN);
    struct growth growth = {0};
    // A leak may start late, at a line that was in use long before. It must then pass every
    // earlier level, or a sawtooth's last tooth would look like one.
    for (unsigned halvings = 0; halvings <= 2 && !growth.is_steady; halvings++) {
        uint64_t from_ns = run_end_ns - ((run_end_ns - first_ns) >> halvings);
        struct eighths eighths = measure(trends, count, from_ns, run_end_ns);
        if (halvings == 0)
            growth.has_settled = eighths.rises <= SETTLED_RISES;
        growth.value = eighths.floors[PARTS - 1];
        growth.since_ns = from_ns;
        growth.is_steady = run_end_ns - from_ns >= shortest_ns &&
                           eighths.rises - eighths.falls >= STEADY_RISES &&
                           growth.value > eighths.floors[PARTS - 3] &&
                           growth.value > earlier_record(trends, count, first_ns, from_ns);
        growth.per_second = growth.is_steady ? slope_per_second(&eighths) : 0;
    }
    return growth;
}
