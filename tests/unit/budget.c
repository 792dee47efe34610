// The budget, played against jobs of any length, with a writer that reports every 10 ms.
#include "preload/budget/budget.h"

#include "../programs/scenario.h"

#include <math.h>

enum {
    COST_NS = 10000,
    STEP = 570
};

struct job {
    struct budget budget;
    struct work_done done;
    uint64_t reported_ns, spent_ns;
    bool is_starved; // Its pauses are waits for a core.
};

static void pass_time(struct job *job, uint64_t ns, bool is_working)
{
    job->done.time_ns += ns;
    job->done.host_ns += is_working ? ns : 0;
    if (job->done.time_ns - job->reported_ns >= 10 * NS_PER_MS) {
        budget_wakes(&job->budget, &job->done);
        job->reported_ns = job->done.time_ns;
    }
}

static bool launch(struct job *job, uint64_t host_ns, uint64_t device_ns)
{
    bool is_sampled = budget_admits(&job->budget, job->done.time_ns);
    if (is_sampled) {
        budget_charge(&job->budget, COST_NS / 2 - 700, COST_NS / 2);
        job->spent_ns += job->done.operations >= BUDGET_FREE_OPERATIONS ? COST_NS : 0;
        job->done.timed++;
        job->done.device_ns += device_ns;
    }
    job->done.operations++;
    pass_time(job, host_ns, true);
    return is_sampled;
}

static void expect_its_share(const struct job *job)
{
    double share = (double)job->spent_ns / (double)job->done.host_ns * BUDGET_ONE_IN;
    SHOW(1000 * share);
    EXPECT(share > 0.85 && share < 1.05);
}

// In the second, the host queues each step in a moment and then waits for it.
SCENARIO(a_job_pays_its_share_and_every_place_in_a_step_is_sampled)
{
    for (uint64_t wait_ns = 0; wait_ns <= 100 * NS_PER_MS; wait_ns += 100 * NS_PER_MS) {
        struct job job = {0};
        uint64_t sampled_at[STEP] = {0};
        for (uint64_t i = 0; i < 20000000; i++) {
            bool is_sampled = launch(&job, 15000, 4000);
            EXPECT(is_sampled || i >= BUDGET_FREE_OPERATIONS);
            sampled_at[i % STEP] += is_sampled && i >= BUDGET_FREE_OPERATIONS;
            pass_time(&job, i % STEP ? 0 : wait_ns, true);
        }
        expect_its_share(&job);
        double mean = (double)job.spent_ns / COST_NS / STEP;
        for (size_t i = 0; i < STEP; i++)
            EXPECT(fabs((double)sampled_at[i] - mean) < 0.25 * mean);
    }
}

SCENARIO(a_pause_earns_nothing_and_no_request_pays_much)
{
    const uint64_t request_ns = 400 * UINT64_C(20000);
    struct job job = {0};
    uint64_t most_ns = 0;
    for (int request = 0; request < 20000; request++) {
        uint64_t before_ns = job.spent_ns;
        for (int i = 0; i < 400; i++)
            launch(&job, request_ns / 400, 4000);
        most_ns = max_u64(most_ns, job.spent_ns - before_ns);
        job.done.pauses++;
        pass_time(&job, NS_PER_SECOND, false);
    }
    expect_its_share(&job);
    SHOW(most_ns);
    EXPECT(most_ns < request_ns / 20);
}

// Returns how many of the requests were timed in full.
static int serve(struct job *job, int requests, int operations, uint64_t pause_ns)
{
    int in_full = 0;
    for (int request = 0; request < requests; request++) {
        int timed = 0;
        job->done.pauses++;
        job->done.idle_ns += job->is_starved ? 0 : pause_ns;
        for (int i = 0; i < operations; i++)
            timed += launch(job, 20000, 4000);
        in_full += timed == operations;
        pass_time(job, pause_ns, false);
    }
    return in_full;
}

SCENARIO(a_server_keeps_the_free_operations_for_its_new_kernels)
{
    struct job job = {0};
    EXPECT(serve(&job, 2000, 100, 18 * NS_PER_MS) == 4);
    budget_grant(UINT64_MAX);
    EXPECT(serve(&job, 100, 100, 18 * NS_PER_MS) == 0);
    budget_see_new_kernel();
    int in_full = serve(&job, 2000, 100, 18 * NS_PER_MS);
    EXPECT(in_full >= 4 && in_full <= 5);
    EXPECT(serve(&job, 1000, 100, 0) > BUDGET_FREE_OPERATIONS / 100);
}

SCENARIO(a_busy_or_starved_job_or_one_of_small_requests_has_all_its_free_operations)
{
    struct job busy = {0}, small = {0}, starved = {.is_starved = true};
    EXPECT(serve(&busy, 1, 100, 60 * NS_PER_SECOND) + serve(&busy, 99, 100, NS_PER_MS) == 100);
    EXPECT(serve(&small, 500, 20, 18 * NS_PER_MS) == 500);
    EXPECT(serve(&starved, 100, 100, 18 * NS_PER_MS) == 100);
}

// The host queues a thousand kernels of 5 ms, and sleeps until they are done.
SCENARIO(a_job_of_long_kernels_has_every_one_timed)
{
    struct job job = {0};
    for (int step = 0; step < 200; step++) {
        for (int i = 0; i < 1000; i++)
            EXPECT(launch(&job, 5000, 5 * NS_PER_MS));
        pass_time(&job, 5 * NS_PER_SECOND, false);
    }
}

SCENARIO(other_optional_work_is_paid_from_the_same_share)
{
    struct job job = {0};
    for (uint64_t i = 0; i < 20000000; i++) {
        if (launch(&job, 15000, 4000) && i >= BUDGET_FREE_OPERATIONS) {
            budget_pay(COST_OF_STACKS, COST_NS);
            job.spent_ns += COST_NS;
        }
    }
    expect_its_share(&job);
}

SCENARIO(a_new_loop_is_free_until_the_second_allowance_is_gone)
{
    struct job job = {0};
    while (launch(&job, 15000, 4000))
        continue;
    uint64_t granted = 0;
    EXPECT(budget_grant(UINT64_MAX));
    while (launch(&job, 15000, 4000))
        granted++;
    EXPECT(granted == BUDGET_GRANTED_OPERATIONS && !budget_grant(UINT64_MAX));
}

// Its spells are so short that one operation's stack costs more than a burst should.
SCENARIO(a_burst_holds_two_operations_however_slow_their_stacks)
{
    struct job job = {0};
    uint64_t in_burst = 0, bursts = 0;
    for (uint64_t i = 0; i < 2000000; i++) {
        if (launch(&job, 15000, 4000)) {
            budget_charge(&job.budget, 0, 60000);
            in_burst++;
        } else if (in_burst) {
            EXPECT(in_burst == 2 || in_burst > BUDGET_FREE_OPERATIONS);
            in_burst = 0;
            bursts++;
        }
        job.done.pauses += i % 100 == 0;
    }
    EXPECT(bursts > 100);
}
