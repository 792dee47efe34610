#include "preload/sources/timing/budget.h"

#include "base/map.h"

enum {
    // A pair of events delays its stream by about this much, however quick the host was.
    LEAST_COST_NS = 4300,
    // The most that one operation is charged. Any more was a wait for room in a full stream, which
    // the program would have had without cutrace.
    MOST_COST_NS = 20000,
    READING_COST_NS = 700,
    BURST_NS = 64 * LEAST_COST_NS,
    // Longer than most steps, so that a burst is as likely to start anywhere in one.
    MOST_SKIPS = 2048,
    // If this much credit gathers while operations are being skipped, the job is slow enough to
    // time all of them, and the skipping ends early.
    OVERDUE_NS = 1024 * LEAST_COST_NS,
    // Saved credit lets a job queue thousands of long kernels at once and still have all timed.
    MOST_CREDIT_NS = BUDGET_FREE_OPERATIONS * LEAST_COST_NS,
};

static void add_credit(struct budget *budget, uint64_t now_ns)
{
    if (!budget->credited_until_ns)
        budget->credited_until_ns = now_ns;
    uint64_t earned =
        (max_u64(now_ns, budget->credited_until_ns) - budget->credited_until_ns) / BUDGET_ONE_IN;
    budget->credited_until_ns += earned * BUDGET_ONE_IN;
    budget->credit_ns += (int64_t)earned;
    if (budget->credit_ns > MOST_CREDIT_NS)
        budget->credit_ns = MOST_CREDIT_NS;
}

bool budget_wakes(struct budget *budget, uint64_t now_ns)
{
    add_credit(budget, now_ns);
    if (budget->phase == BUDGET_RESTING && budget->credit_ns >= BURST_NS) {
        budget->phase = BUDGET_SKIPPING;
        budget->skips_left = hash_integer(hash_integer(++budget->draws) ^ now_ns) % MOST_SKIPS;
    }
    return budget->phase != BUDGET_RESTING;
}

bool budget_is_overdue(const struct budget *budget)
{
    return budget->credit_ns >= OVERDUE_NS;
}

bool budget_admits(struct budget *budget, uint64_t now_ns)
{
    if (!budget_wakes(budget, now_ns))
        return false;
    if (budget->phase == BUDGET_SKIPPING && budget->skips_left-- > 0 && !budget_is_overdue(budget))
        return false;
    bool admits = ++budget->operations <= BUDGET_FREE_OPERATIONS || budget->credit_ns > 0;
    budget->phase = admits ? BUDGET_TIMING : BUDGET_RESTING;
    return admits;
}

void budget_charge(struct budget *budget, uint64_t host_ns)
{
    if (budget->operations > BUDGET_FREE_OPERATIONS)
        budget->credit_ns -=
            (int64_t)max_u64(LEAST_COST_NS, min_u64(host_ns + READING_COST_NS, MOST_COST_NS));
}
