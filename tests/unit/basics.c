#include "../programs/scenario.h"
#include "base/os/clock.h"
#include "base/units.h"
#include "format/event_writer.h"
#include "pool/pool.h"
#include "preload/session/pointees.h"

SCENARIO(durations_are_parsed)
{
    static const struct {
        const char *text;
        uint64_t ns;
    } good[] = {{"0", 0},      {"7ns", 7},           {" 1.5 MS ", 1500000}, {".25us", 250},
                {"3µs", 3000}, {"5m", 300000000000}, {"0.067us", 67},       {"2h", 7200000000000}};
    uint64_t ns;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        EXPECT(parse_duration(good[i].text, &ns) && ns == good[i].ns);
    static const char *const bad[] = {"",       "5",   "ms",       "-1s", "1,5s",
                                      "1.2.3s", "1s2", "9999999d", "."};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        EXPECT(!parse_duration(bad[i], &ns));
}

SCENARIO(figures_are_formatted)
{
    EXPECT(strcmp(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615") == 0);
    EXPECT(strcmp(format_count(999).text, "999") == 0);
    EXPECT(strcmp(format_duration(1234).text, "1.23 us") == 0);
    EXPECT(strcmp(format_duration(4000 * NS_PER_SECOND).text, "4000 s") == 0);
    EXPECT(strcmp(format_bytes(15 * MIB).text, "15.0 MiB") == 0);
}

// A counter of about 3 GHz, whose rate NTP moves by 100 ppm every hour, for three days.
SCENARIO(ticks_follow_a_drifting_clock)
{
    const uint64_t step_ns = 250 * NS_PER_MS, steps_per_hour = 14400;
    struct clock_reading now = {UINT64_C(1) << 60, 5000 * NS_PER_SECOND};
    static struct clock_scale scale;
    clock_scale_update(&scale, now);
    for (uint64_t step = 0; step < 72 * steps_per_hour; step++) {
        uint64_t step_ticks = 750000000 + step / steps_per_hour % 2 * 75000;
        now = (struct clock_reading){now.ticks + step_ticks, now.ns + step_ns};
        clock_scale_update(&scale, now);
        long error =
            (long)(clock_scale_ns(&scale, now.ticks - step_ticks / 2) - (now.ns - step_ns / 2));
        EXPECT(labs(error) <= 1);
    }
}

SCENARIO(the_table_fits_what_reads_it)
{
    for (size_t id = 0; id < API_FUNCTION_COUNT; id++) {
        const struct api_function *function = &api_functions[id];
        EXPECT(api_find(function->symbol) == id);
        EXPECT(api_name_length(function->symbol) == strlen(function->name));
        EXPECT(pointees_max_size(function) <= PAYLOAD_MAX);
        for (size_t i = 0; i < function->param_count; i++) {
            const struct api_type *type = function->params[i].type;
            if (type->kind == API_STRUCT)
                EXPECT(type->count * (POINTEE_MAX_ELEMENTS + 1) <= LABEL_VARIANTS);
        }
    }
}

SCENARIO(the_pool_keeps_blocks_for_calls_that_began)
{
    struct pool *pool = pool_create();
    EXPECT(pool_take_queue(pool, 1, (struct thread_name){""}, 0));
    size_t taken = 0;
    while (pool_take_block(pool, false))
        taken++;
    EXPECT(taken == BACKLOG_BLOCKS + 1);
    block_id extra = pool_take_block(pool, true);
    EXPECT(extra);
    pool_return_block(pool, extra);
    EXPECT(!pool_take_block(pool, false));
    pool_return_block(pool, 5);
    EXPECT(pool_take_block(pool, false) == 5);
}

SCENARIO(drops_stay_counted_when_the_tallies_are_crowded)
{
    struct pool *pool = pool_create();
    const name_id names = 3 * DROP_TALLY_COUNT;
    for (name_id name = 1; name <= names; name++)
        pool_count_drop(pool, (struct dropped_call){API_cuLaunchKernel, name, false},
                        name % 3 == 0);
    uint64_t successes = 0, errors = 0;
    for (size_t i = 0; i < COUNT_OF(pool->drops); i++) {
        if (drop_tally_call(&pool->drops[i]).function != API_cuLaunchKernel)
            continue;
        successes += pool->drops[i].successes;
        errors += pool->drops[i].errors;
    }
    EXPECT(errors == names / 3 && successes + errors == names);
}

SCENARIO(names_are_shared_and_bounded)
{
    EXPECT(names_add("ab") == names_add("ab") && names_add("ab") != names_add("a"));
    static char text[NAME_MAX_LENGTH];
    name_id last = 0;
    for (int i = 0; i < 3000; i++) {
        snprintf(text, sizeof text, "%0*d", NAME_MAX_LENGTH - 1, i);
        last = names_add(text);
    }
    EXPECT(strcmp(names_text(last), "(too many names)") == 0);
    EXPECT(strcmp(names_text(names_add("ab")), "ab") == 0);
}
