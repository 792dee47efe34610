// The estimates, played against jobs whose true answer is known.
#include "../programs/scenario.h"
#include "analysis/model/device.h"
#include "analysis/model/estimates.h"
#include "reader/sorter.h"

#include <math.h>

// A bound of three standard errors is missed about three times in a thousand.
SCENARIO(estimates_lie_within_their_bounds)
{
    int misses = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct catalog catalog = {0};
        double truth = 0;
        for (uint64_t i = 0; i < 50000; i++) {
            uint64_t luck = hash_integer(hash_integer(seed << 32 | i));
            uint64_t shape = i % 7;
            uint64_t ns = (10000 << shape) + luck % (20000 << shape);
            struct work_group *group = catalog_group(
                &catalog,
                catalog_group_for(&catalog, (struct work_identity){GROUP_OF_KERNELS, "k", shape}));
            struct timings timed = timings_of(ns, true, false, "");
            group->count++;
            truth += (double)ns;
            if (hash_integer(seed ^ i / 64 << 8) % 25 == 0)
                timings_add(&group->timed, &timed);
        }
        estimate_all(&catalog);
        const struct total *row = catalog_row(&catalog, TABLE_KERNELS, 0);
        misses += fabs(row->device_ns - truth) > row->error_ns;
        EXPECT(row->untimed > 0 && row->error_ns < 0.06 * truth);
        catalog_free(&catalog);
    }
    SHOW(misses);
    EXPECT(misses <= 3);
}

static void add_share(void *sums, const struct share *share)
{
    struct share *sum = &((struct share *)sums)[share->stack];
    sum->ns += share->ns;
    sum->variance += share->variance;
}

// Three lines launch one kernel with one grid. No context tells the first two apart.
SCENARIO(lines_of_one_kernel_lie_within_their_bounds)
{
    int misses = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct catalog catalog = {0};
        struct sites sites = {0};
        uint32_t groups[2];
        for (size_t i = 0; i < 2; i++)
            groups[i] = catalog_group_for(
                &catalog, (struct work_identity){GROUP_OF_KERNELS, .name = i ? "b" : "a"});
        double truth[5] = {0};
        for (uint64_t i = 0, context = 0; i < 60000; i++) {
            uint64_t luck = hash_integer(hash_integer(seed << 32 | i));
            uint32_t line = i % 4 == 3 ? 4 : (i % 4 == 2 ? 3 : 1 + (luck >> 50) % 2);
            struct timing timing = {0, (1000 << 2 * line) + luck % (500 << 2 * line), 0};
            bool is_sampled = hash_integer(hash_integer(seed) + i / 16) % 50 == 0;
            struct event call = {.group = groups[line == 4],
                                 .stack = is_sampled ? line : 0,
                                 .effect = API_ENQUEUES_KERNEL};
            sites_take(&sites, &catalog, &context, &call, is_sampled ? &timing : NULL);
            truth[line] += (double)timing.end_ns;
        }
        struct share sums[5] = {{0}};
        for (uint32_t number = 1; number <= sites_sighting_count(&sites); number++) {
            const struct sighting *each = sites_sighting(&sites, number);
            if (!sites_site(&sites, each->site)->is_wider)
                estimate_shares(&catalog, &sites, number, sites_site(&sites, each->site)->group,
                                &each->calls, add_share, sums);
        }
        for (size_t line = 1; line < 5; line++) {
            double bound = estimate_bound_of_variance(sums[line].variance);
            misses += fabs(sums[line].ns - truth[line]) > bound;
            EXPECT(bound < (line < 3 ? 0.6 : 0.06) * truth[line]);
        }
        sites_free(&sites);
        catalog_free(&catalog);
    }
    SHOW(misses);
    EXPECT(misses <= 4);
}

SCENARIO(percentiles_are_close)
{
    struct totals table = {0};
    for (uint64_t i = 1; i <= 10000; i++) {
        totals_add_sample(&table, totals_row(&table, "spread", ""), 1000 * i);
        totals_add_sample(&table, totals_row(&table, "tight", ""), i > 9900 ? 200 : 100);
    }
    totals_sort(&table);
    EXPECT(fabs((double)totals_at(&table, 0)->median_ns / 5000000 - 1) < 0.004);
    EXPECT(fabs((double)totals_at(&table, 0)->p99_ns / 9900000 - 1) < 0.004);
    EXPECT(totals_at(&table, 1)->median_ns == 100 && totals_at(&table, 1)->p99_ns == 100);
    totals_free(&table);
}

static void take_work(void *device, const struct event *work, const struct timing *timing)
{
    (void)timing;
    device_take_work(device, work);
}

// Two streams overlap by half, and one is reported a thousand operations late.
SCENARIO(busy_time_counts_an_overlap_once)
{
    struct device device = {0};
    struct sorter sorter = {take_work, .context = &device};
    const uint64_t count = 900000, lag = 1000;
    for (uint64_t i = 0; i < count + lag; i++) {
        if (i < count)
            sorter_add(&sorter, &(struct event){100 * i + 1, .end_ns = 100 * i + 21});
        if (i >= lag)
            sorter_add(&sorter,
                       &(struct event){100 * (i - lag) + 11, .end_ns = 100 * (i - lag) + 31});
    }
    sorter_finish(&sorter);
    struct time_split measured = device_usage_between(&device, 0, UINT64_MAX).measured;
    EXPECT(measured.busy_ns == 30 * count);
    EXPECT(causes_total(&measured.idle) == 70 * (count - 1));
    device_free(&device);
}

// A million short stretches thin the samples many times over.
SCENARIO(a_long_stretch_stays_exact_among_short_ones)
{
    struct history history = {0};
    uint64_t now_ns = 1, long_from_ns = 0;
    for (uint64_t i = 0; i < 1000000; i++) {
        bool is_long = i == 1000;
        uint64_t ns = is_long ? NS_PER_SECOND : 1000 + hash_integer(i) % 9000;
        long_from_ns = is_long ? now_ns : long_from_ns;
        history_extend(&history, now_ns, now_ns + ns)[is_long] += ns;
        now_ns += ns;
    }
    EXPECT(history.samples.size <= (1 << 14) * sizeof(struct history_sample));
    struct history_sample inside =
        history_between(&history, long_from_ns, long_from_ns + NS_PER_SECOND / 4);
    EXPECT(inside.sums[0] == 0 && inside.sums[1] == NS_PER_SECOND / 4);
    EXPECT(history_between(&history, 0, UINT64_MAX).sums[0] == now_ns - 1 - NS_PER_SECOND);
    buffer_free(&history.samples);
}

SCENARIO(a_map_agrees_with_an_array)
{
    struct map map = {0};
    uint64_t model[300] = {0};
    for (uint64_t i = 1; i < 100000; i++) {
        uint64_t luck = hash_integer(i), key = luck % COUNT_OF(model);
        model[key] = luck >> 40 & 1 ? i : 0;
        if (model[key])
            EXPECT(map_put(&map, key, i));
        else
            map_remove(&map, key);
        for (uint64_t other = 0; i % 50 == 0 && other < COUNT_OF(model); other++)
            EXPECT(map_get(&map, other) == model[other]);
    }
    map_free(&map);
}
