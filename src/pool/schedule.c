#include "pool/schedule.h"

#include "base/os/backing.h"
#include "base/os/shield.h"

#include <sched.h>

// Longer than the writer's naps, so that a period that starts by a timer starts on time.
#define NOTICE_NS NS_PER_SECOND

bool schedule_was_on(const struct schedule *schedule, uint64_t ticks)
{
    uint64_t end = atomic_load(&schedule->edge_count);
    uint64_t passed = end - min_u64(end, SCHEDULE_EDGES - 1);
    while (passed < end) {
        uint64_t middle = passed + (end - passed) / 2;
        if (atomic_load(&schedule->edges[middle % SCHEDULE_EDGES]) <= ticks)
            passed = middle + 1;
        else
            end = middle;
    }
    return passed % 2 == schedule->starts_off;
}

static void lock(struct schedule *schedule)
{
    shield_raise();
    while (atomic_exchange(&schedule->is_locked, true))
        sched_yield();
}

static void unlock(struct schedule *schedule)
{
    atomic_store(&schedule->is_locked, false);
    shield_lower();
}

void schedule_allow_brevity(struct schedule *schedule)
{
    if (schedule_is_on(schedule))
        return;
    lock(schedule);
    struct clock_reading now = clock_read_both();
    uint64_t starts_at_ns = atomic_load(&schedule->starts_at_ns) ?: UINT64_MAX;
    bool is_far_off = !schedule_is_on(schedule) && starts_at_ns > now.ns + NOTICE_NS;
    atomic_store(&recording.coarse_ticks, is_far_off ? now.ticks : 0);
    unlock(schedule);
}

void schedule_set(struct schedule *schedule, bool is_open, struct clock_reading when,
                  uint64_t duration_ns)
{
    lock(schedule);
    // A period cannot reach back over launches that have no times.
    if (is_open && atomic_exchange(&recording.coarse_ticks, 0))
        when = clock_read_both();
    uint64_t count = atomic_load(&schedule->edge_count);
    duration_ns = duration_ns ?: schedule->duration_ns;
    atomic_store(&schedule->starts_at_ns, 0);
    atomic_store(&schedule->stops_at_ns, is_open && duration_ns ? when.ns + duration_ns : 0);
    if (is_open != schedule_is_on(schedule)) {
        uint64_t previous = count ? atomic_load(&schedule->edges[(count - 1) % SCHEDULE_EDGES]) : 0;
        atomic_store(&schedule->edges[count % SCHEDULE_EDGES], max_u64(when.ticks, previous));
        atomic_store(&schedule->edge_count, count + 1);
    }
    unlock(schedule);
}

static void run_timers(struct schedule *schedule, const struct clock_scale *clock,
                       uint64_t until_ns)
{
    for (uint64_t due; (due = schedule_next_edge_ns(schedule)) && due <= until_ns;)
        schedule_set(schedule, due == atomic_load(&schedule->starts_at_ns),
                     (struct clock_reading){clock_scale_ticks(clock, due), due}, 0);
}

void schedule_catch_up(struct schedule *schedule, const struct clock_scale *clock)
{
    const struct schedule_request *request = &schedule->request;
    uint32_t number = atomic_load(&request->number);
    if (number != atomic_load(&schedule->answered)) {
        uint64_t time_ns = min_u64(request->time_ns, clock->latest.ns);
        run_timers(schedule, clock, time_ns);
        schedule_set(schedule, request->wants_on,
                     (struct clock_reading){clock_scale_ticks(clock, time_ns), time_ns},
                     request->duration_ns);
        atomic_store(&schedule->answered, number);
    }
    run_timers(schedule, clock, clock->latest.ns);
}

uint64_t schedule_next_edge_ns(const struct schedule *schedule)
{
    return atomic_load(&schedule->starts_at_ns) ?: atomic_load(&schedule->stops_at_ns);
}
