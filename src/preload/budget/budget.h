// The one budget for optional work: timing, stacks of calls, and samples of the host. It is a share
// of the time in which the job really works, so a pause earns nothing.
//
// Operations are looked at in bursts. Each burst is paid off by the operations that pass untouched
// before the next, so a burst is as likely to start anywhere in a step.
#pragma once

#include "base/allowance.h"
#include "encode/work_done.h"
#include "format/own_cost.h"

enum {
    BUDGET_FREE_OPERATIONS = 10000,
    BUDGET_GRANTED_OPERATIONS = 20000,
    BUDGET_OPERATIONS_IN_A_GRAPH = 25,
    BUDGET_ONE_IN = 400
};

enum budget_phase {
    BUDGET_SAMPLING,
    BUDGET_RESTING,  // While only the writer counts operations.
    BUDGET_SKIPPING, // The last of them are counted exactly.
};

// All zeros is the start. One thread at a time.
struct budget {
    enum budget_phase phase;
    uint64_t free_operations, granted_operations;
    bool is_free;               // The latest operation.
    double spent_ns, earned_ns; // In this burst.
    uint64_t burst_operations;
    uint64_t extra_operations; // That a burst needs beyond the usual least.
    double owed_ns;
    uint64_t skips_left;
    double skipping_rate_ns; // What an operation earned when those were counted out.
    bool has_stale_totals;
    uint64_t draws;
    struct work_done seen, lately;
    struct work_done spell_start;
    unsigned idle_spells; // In a row.
};

// Asked for each operation unless the budget is resting.
bool budget_admits(struct budget *budget, uint64_t now_ns);
// A graph stands for many operations, and a loop of graphs would be timed in full for too long.
void budget_count_graph(struct budget *budget);
// These take the host's time for an operation.
uint64_t budget_price_of_timing(uint64_t timing_ns);
void budget_charge(struct budget *budget, uint64_t timing_ns, uint64_t stack_ns);
// Takes the writer's totals periodically. True if operations are to be shown to budget_admits().
bool budget_wakes(struct budget *budget, const struct work_done *done);
// Whether the job has slowed down so much that the skips that are left should be given up.
bool budget_is_overdue(const struct budget *budget);

// Any thread may call the rest. They are for optional work outside the bursts, which delays the
// next burst.
void budget_pay(enum cost_kind kind, uint64_t ns);
bool budget_can_pay(void);
// For work that has an allowance of its own, and has just ended.
void budget_charge_apart(enum cost_kind kind, struct allowance *allowance, uint64_t start_ns);
// Only tells the trace, as all the others do too.
void budget_record(enum cost_kind kind, uint64_t ns);
// Whether the job idles between requests. Nothing is free then, until it launches a new kernel.
bool budget_is_serving(void);
void budget_see_new_kernel(void);
// Start-up may use the free operations up. So a loop that has just begun is looked at in full until
// then, from a second allowance. False once that is gone too.
bool budget_grant(uint64_t until_ns);

// From the writer thread, for budget_wakes().
void budget_publish(const struct work_done *done);
struct work_done budget_published(void);
// For work that is to take a share of the same time as the budget does.
uint64_t budget_worked_ns(void);
