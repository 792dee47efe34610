#include "analysis/model/idle.h"

// A device takes about this long to start work that nothing holds up.
#define START_NS UINT64_C(20000)

static void tell(const struct idle *idle, const struct charge *charge)
{
    if (idle->listen && charge->to_ns > charge->from_ns)
        idle->listen(idle->context, idle, charge);
}

static void start_at(struct idle *idle, uint64_t time_ns)
{
    if (!idle->until_ns)
        idle->first_ns = idle->until_ns = time_ns;
}

// False if nothing before that time is left to account for.
static bool pass_gap(struct idle *idle, uint64_t time_ns)
{
    uint64_t end_ns = min_u64(idle->gap_until_ns, time_ns);
    if (idle->until_ns && idle->until_ns < end_ns) {
        idle->unmeasured_ns += end_ns - idle->until_ns;
        tell(idle, &(struct charge){idle->until_ns, end_ns, .kind = CHARGE_UNMEASURED});
        idle->until_ns = end_ns;
    }
    return idle->until_ns && idle->until_ns < time_ns;
}

static void charge_idle(struct idle *idle, uint64_t time_ns, struct causes causes)
{
    causes_add(&idle->measured.idle, &causes);
    tell(idle, &(struct charge){idle->until_ns, time_ns, CHARGE_IDLE, causes});
    idle->until_ns = time_ns;
}

uint64_t idle_take_launch(struct idle *idle, const struct host_thread *thread, uint64_t time_ns,
                          enum cause hold_up)
{
    bool ends_gap = idle->queued++ <= 0 && pass_gap(idle, time_ns);
    if (idle->queued == 1 || hold_up != CAUSE_LAUNCHING)
        idle->hold_up = hold_up;
    if (!ends_gap)
        return 0;
    struct causes causes = host_split(thread, idle->until_ns, time_ns);
    charge_idle(idle, time_ns, causes);
    return causes.ns[CAUSE_ELSEWHERE];
}

static struct causes explain_delay(struct idle *idle, uint64_t time_ns)
{
    struct causes causes = {{0}};
    uint64_t from_ns = max_u64(idle->callback_from_ns, idle->until_ns);
    uint64_t to_ns = min_u64(idle->callback_until_ns, time_ns);
    causes.ns[CAUSE_CALLBACK] = to_ns - min_u64(from_ns, to_ns);
    uint64_t rest_ns = time_ns - idle->until_ns - causes.ns[CAUSE_CALLBACK];
    enum cause cause = causes.ns[CAUSE_CALLBACK] ? CAUSE_CALLBACK : idle->hold_up;
    causes.ns[rest_ns < START_NS ? CAUSE_LAUNCHING : cause] += rest_ns;
    if (rest_ns >= START_NS)
        idle->hold_up = CAUSE_LAUNCHING;
    return causes;
}

void idle_take_work(struct idle *idle, const struct happening *work)
{
    if (pass_gap(idle, work->time_ns))
        charge_idle(idle, work->time_ns, explain_delay(idle, work->time_ns));
    idle->queued -= work->tid && idle->queued > 0;
    start_at(idle, work->time_ns);
    if (work->end_ns <= idle->until_ns)
        return;
    idle->measured.busy_ns += work->end_ns - idle->until_ns;
    tell(idle, &(struct charge){idle->until_ns, work->end_ns, .kind = CHARGE_BUSY});
    idle->until_ns = work->end_ns;
}

// A gap starts where timed work ended, so any moment between the two is not worth naming.
void idle_take_gap(struct idle *idle, const struct happening *gap)
{
    start_at(idle, gap->time_ns);
    idle->gap_from_ns = gap->time_ns;
    idle->gap_until_ns = max_u64(idle->gap_until_ns, gap->end_ns);
}

void idle_take_callback(struct idle *idle, const struct happening *callback)
{
    if (idle->callback_until_ns <= idle->until_ns)
        idle->callback_from_ns = callback->time_ns;
    idle->callback_until_ns = max_u64(idle->callback_until_ns, callback->end_ns);
}

uint64_t idle_take_guess(struct idle *idle, const struct host_thread *thread, uint64_t from_ns,
                         uint64_t to_ns)
{
    from_ns = max_u64(from_ns, idle->gap_from_ns);
    to_ns = min_u64(to_ns, idle->gap_until_ns);
    if (from_ns >= to_ns)
        return 0;
    struct causes causes = host_split(thread, from_ns, to_ns);
    causes_add(&idle->guessed, &causes);
    tell(idle, &(struct charge){from_ns, to_ns, CHARGE_GUESSED_IDLE, causes});
    return causes.ns[CAUSE_ELSEWHERE];
}

void idle_take_blind_time(struct idle *idle, uint64_t from_ns, uint64_t to_ns)
{
    to_ns = min_u64(to_ns, idle->gap_until_ns);
    idle->blind_ns += to_ns - min_u64(max_u64(from_ns, idle->gap_from_ns), to_ns);
}

void idle_finish(struct idle *idle, uint64_t last_work_ns)
{
    pass_gap(idle, last_work_ns);
}

// The model gives only the causes' proportions, so that there is one estimate of the busy time.
struct time_split idle_estimate(const struct idle *idle, uint64_t busy_ns)
{
    uint64_t room_ns = idle->unmeasured_ns - min_u64(idle->unmeasured_ns, idle->blind_ns);
    struct time_split split = {
        .busy_ns = min_u64(room_ns, busy_ns - min_u64(busy_ns, idle->measured.busy_ns))};
    uint64_t left_ns = room_ns - split.busy_ns, weight = causes_total(&idle->guessed);
    for (size_t i = 0; i < CAUSE_COUNT && weight; i++) {
        split.idle.ns[i] = (uint64_t)((__uint128_t)left_ns * idle->guessed.ns[i] / weight);
        left_ns -= split.idle.ns[i];
        weight -= idle->guessed.ns[i];
    }
    split.idle.ns[CAUSE_LAUNCHING] += left_ns;
    return split;
}
