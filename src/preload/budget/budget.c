#include "preload/budget/budget.h"

#include "base/map.h"
#include "pool/pool.h"

#include <stdatomic.h>

enum {
    // A pair of events delays its stream by about this much, however quick the host was.
    LEAST_TIMING_NS = 4300,
    // The most that is charged. Any more was a wait for room in a full stream, or for a core, which
    // the program would have had without cutrace.
    MOST_TIMING_NS = 20000,
    MOST_PAYMENT_NS = 100000,
    READING_COST_NS = 700,
    // A step of one graph needs few samples, and its twin has a cost too.
    GRAPH_SURCHARGE_NS = 40000,
    // A burst costs this share of a spell of work, so no request of a server pays much.
    SPELL_ONE_IN = 64,
    LEAST_BURST_NS = 40000,
    MOST_BURST_NS = 500000,
    // One alone shows no gap between two, and a slow stack can cost a whole burst.
    LEAST_BURST_OPERATIONS = 2,
    // Longer than most steps. Threads count these on a shared cache line, so more would cost them.
    MOST_SKIPS = 2048,
    // The pace of the job is that of half as many to this many operations.
    RECENT_OPERATIONS = 8192,
    USUAL_OPERATION_NS = 10000,
    MOST_DEBT_NS = 200000
};

// A server shows itself by idling between requests that launch no new kernel. One idle spell may be
// any job's, so it takes two in a row, each judged over two pauses.
enum {
    PAUSES_IN_A_SPELL = 2,
    IDLE_SPELLS_OF_A_SERVER = 2,
    // Timing all of a smaller request costs it little.
    LEAST_REQUEST_OPERATIONS = 32,
    LEAST_PAUSE_NS = 5000000,
    BUSY_ONE_IN = 3,
    // It is no server any longer once it has done this much work in half as much time again.
    BUSY_SPELL_NS = 200000000
};

enum {
    DONE_WORDS = sizeof(struct work_done) / sizeof(uint64_t)
};

static _Atomic uint64_t debt_ns, granted_until_ns;
static _Atomic bool has_granted_all, has_new_kernel, is_serving;
static _Atomic uint64_t published[DONE_WORDS];

static double earning_ns(const struct budget *budget)
{
    const struct work_done *lately = &budget->lately;
    if (!lately->operations)
        return (double)USUAL_OPERATION_NS / BUDGET_ONE_IN;
    return (double)max_u64(work_done_ns(lately), 1) / (double)lately->operations / BUDGET_ONE_IN;
}

static double burst_ns(const struct budget *budget)
{
    uint64_t spell_ns = budget->lately.host_ns / (budget->lately.pauses + 1);
    return (double)min_u64(max_u64(spell_ns / SPELL_ONE_IN, LEAST_BURST_NS), MOST_BURST_NS);
}

// From 0 to 1.
static double draw(struct budget *budget)
{
    uint64_t luck = hash_integer(hash_integer(++budget->draws) ^ budget->seen.time_ns);
    return (double)(luck >> 11) / (double)(UINT64_C(1) << 53);
}

static void skip_if_near(struct budget *budget)
{
    budget->skipping_rate_ns = earning_ns(budget);
    double skips = budget->owed_ns / budget->skipping_rate_ns;
    budget->phase = skips < MOST_SKIPS ? BUDGET_SKIPPING : BUDGET_RESTING;
    budget->skips_left = skips < MOST_SKIPS ? (uint64_t)(skips + draw(budget)) : 0;
}

static void end_burst(struct budget *budget)
{
    double owed_ns = budget->spent_ns + (double)atomic_exchange(&debt_ns, 0) - budget->earned_ns;
    budget->spent_ns = budget->earned_ns = 0;
    budget->burst_operations = 0;
    budget->owed_ns = owed_ns > 0 ? (0.5 + draw(budget)) * owed_ns : 0;
    budget->has_stale_totals = true;
    skip_if_near(budget);
}

bool budget_is_serving(void)
{
    return atomic_load(&is_serving) && !atomic_load(&has_new_kernel);
}

static bool is_free(struct budget *budget, uint64_t now_ns)
{
    if (budget_is_serving())
        return false;
    if (budget->free_operations < BUDGET_FREE_OPERATIONS)
        return ++budget->free_operations;
    if (now_ns >= atomic_load(&granted_until_ns) || atomic_load(&has_granted_all))
        return false;
    atomic_store(&has_granted_all, ++budget->granted_operations >= BUDGET_GRANTED_OPERATIONS);
    return true;
}

bool budget_admits(struct budget *budget, uint64_t now_ns)
{
    if ((budget->is_free = is_free(budget, now_ns))) {
        atomic_store_explicit(&debt_ns, 0, memory_order_relaxed);
        return true;
    }
    if (budget->phase == BUDGET_SAMPLING && budget->spent_ns >= burst_ns(budget) &&
        budget->burst_operations >= LEAST_BURST_OPERATIONS + budget->extra_operations)
        end_burst(budget);
    if (budget->phase == BUDGET_RESTING)
        return false;
    if (budget->phase == BUDGET_SKIPPING && budget->skips_left && !budget_is_overdue(budget)) {
        budget->skips_left--;
        return false;
    }
    budget->phase = BUDGET_SAMPLING;
    budget->skips_left = 0;
    budget->burst_operations++;
    budget->earned_ns += earning_ns(budget);
    return true;
}

void budget_count_graph(struct budget *budget)
{
    budget->free_operations += budget->is_free ? BUDGET_OPERATIONS_IN_A_GRAPH - 1 : 0;
    budget->spent_ns += budget->is_free ? 0 : GRAPH_SURCHARGE_NS;
}

uint64_t budget_price_of_timing(uint64_t timing_ns)
{
    return max_u64(LEAST_TIMING_NS, min_u64(timing_ns + READING_COST_NS, MOST_TIMING_NS));
}

void budget_charge(struct budget *budget, uint64_t timing_ns, uint64_t stack_ns)
{
    timing_ns = budget_price_of_timing(timing_ns);
    stack_ns = min_u64(stack_ns, MOST_PAYMENT_NS);
    budget->spent_ns += budget->is_free ? 0 : (double)(timing_ns + stack_ns);
    budget_record(budget->is_free ? COST_OF_START : COST_OF_TIMING, timing_ns);
    budget_record(budget->is_free ? COST_OF_START : COST_OF_STACKS, stack_ns);
}

// The free operations would make each of a server's first hundred requests half as long again.
static void notice_serving(struct budget *budget, const struct work_done *done)
{
    if (atomic_exchange(&has_new_kernel, false)) {
        budget->spell_start = *done;
        budget->idle_spells = 0;
    }
    struct work_done spell;
    for (size_t i = 0; i < DONE_WORDS; i++)
        ((uint64_t *)&spell)[i] =
            ((const uint64_t *)done)[i] - ((uint64_t *)&budget->spell_start)[i];
    uint64_t work_ns = work_done_ns(&spell);
    if (budget->idle_spells == IDLE_SPELLS_OF_A_SERVER) {
        if (work_ns < BUSY_SPELL_NS)
            return;
        budget->idle_spells = spell.time_ns < work_ns * 3 / 2 ? 0 : budget->idle_spells;
    } else {
        if (spell.pauses < PAUSES_IN_A_SPELL)
            return;
        uint64_t own_ns = min_u64(spell.time_ns, work_ns + spell.idle_ns);
        bool is_idle = spell.operations >= spell.pauses * LEAST_REQUEST_OPERATIONS &&
                       own_ns >= spell.pauses * LEAST_PAUSE_NS && own_ns >= work_ns * BUSY_ONE_IN;
        budget->idle_spells = is_idle ? budget->idle_spells + 1 : 0;
    }
    budget->spell_start = *done;
}

// Returns how many operations are new.
static uint64_t take_progress(struct budget *budget, const struct work_done *done)
{
    uint64_t *lately = (uint64_t *)&budget->lately, *seen = (uint64_t *)&budget->seen;
    uint64_t operations = done->operations - budget->seen.operations;
    bool is_long = budget->lately.operations > RECENT_OPERATIONS;
    for (size_t i = 0; i < DONE_WORDS; i++)
        lately[i] = (lately[i] >> is_long) + ((const uint64_t *)done)[i] - seen[i];
    budget->seen = *done;
    return operations;
}

bool budget_wakes(struct budget *budget, const struct work_done *done)
{
    uint64_t operations = take_progress(budget, done);
    notice_serving(budget, done);
    atomic_store(&is_serving, budget->idle_spells == IDLE_SPELLS_OF_A_SERVER);
    if (budget->phase != BUDGET_RESTING)
        return true;
    // The first that come after a burst hold operations from before it. Half of them is a fair
    // guess.
    if (operations && budget->has_stale_totals) {
        budget->has_stale_totals = false;
        operations /= 2;
    }
    budget->owed_ns -= (double)operations * earning_ns(budget);
    // The totals come late, and more often at some places in a step than at others.
    if (budget->owed_ns <= 0)
        budget->owed_ns = draw(budget) * (MOST_SKIPS - 1) * earning_ns(budget);
    skip_if_near(budget);
    return budget->phase != BUDGET_RESTING;
}

bool budget_is_overdue(const struct budget *budget)
{
    return budget->phase == BUDGET_SKIPPING && earning_ns(budget) > 4 * budget->skipping_rate_ns;
}

void budget_record(enum cost_kind kind, uint64_t ns)
{
    struct pool *pool = atomic_load(&recording.pool);
    if (pool && ns)
        atomic_fetch_add_explicit(&pool->spent_ns[kind], ns, memory_order_relaxed);
}

void budget_pay(enum cost_kind kind, uint64_t ns)
{
    ns = min_u64(ns, MOST_PAYMENT_NS);
    atomic_fetch_add_explicit(&debt_ns, ns, memory_order_relaxed);
    budget_record(kind, ns);
}

void budget_charge_apart(enum cost_kind kind, struct allowance *allowance, uint64_t start_ns)
{
    uint64_t end_ns = clock_now_ns();
    allowance_charge(allowance, start_ns, end_ns);
    budget_record(kind, end_ns - start_ns);
}

void budget_see_new_kernel(void)
{
    atomic_store(&has_new_kernel, true);
}

bool budget_can_pay(void)
{
    return atomic_load_explicit(&debt_ns, memory_order_relaxed) < MOST_DEBT_NS;
}

bool budget_grant(uint64_t until_ns)
{
    atomic_store(&granted_until_ns, max_u64(atomic_load(&granted_until_ns), until_ns));
    return !atomic_load(&has_granted_all);
}

void budget_publish(const struct work_done *done)
{
    for (size_t i = 0; i < DONE_WORDS; i++)
        atomic_store(&published[i], ((const uint64_t *)done)[i]);
}

struct work_done budget_published(void)
{
    struct work_done done;
    for (size_t i = 0; i < DONE_WORDS; i++)
        ((uint64_t *)&done)[i] = atomic_load(&published[i]);
    return done;
}

uint64_t budget_worked_ns(void)
{
    struct work_done done = budget_published();
    return work_done_ns(&done);
}
