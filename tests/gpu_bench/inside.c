// Reaches into the libcutrace.so of this process. Without one, these do nothing.
#include "base/os/clock.h"
#include "pool/pool.h"
#include "preload/sources/timing/budget.h"
#include "switch.h"

#include <dlfcn.h>

static volatile struct budget *budget;
static const struct recording *state;

void inside_prepare(size_t budget_offset, size_t recording_offset)
{
    Dl_info library;
    if (!dladdr(dlvsym(RTLD_DEFAULT, "cuInit", "CUTRACE"), &library))
        return;
    budget = (struct budget *)((char *)library.dli_fbase + budget_offset);
    state = (const struct recording *)((char *)library.dli_fbase + recording_offset);
}

// Only traced time earns a budget for device timing. Otherwise each pause would pay for more
// timing than a job that runs without one gets.
void inside_earn_budget(bool is_earning)
{
    uint64_t now_ns = clock_now_ns();
    if (!budget)
        return;
    if (budget->credited_until_ns < now_ns)
        budget->credit_ns += (int64_t)((now_ns - budget->credited_until_ns) / BUDGET_ONE_IN);
    budget->credited_until_ns = is_earning ? now_ns : UINT64_MAX;
}

// What the budget saved during a slow start would otherwise be spent on the first readings.
void inside_forget_savings(void)
{
    if (budget)
        budget->credit_ns = 0;
}

uint64_t inside_count_calls(void)
{
    const struct pool *pool = state ? state->pool : NULL;
    uint64_t calls = 0;
    for (size_t i = 0; pool && i < pool->touched_queues; i++) {
        calls += pool->queues[i].begun_calls;
        for (size_t getter = 0; getter < API_GETTER_COUNT; getter++)
            calls += pool->queues[i].getters[getter].folded;
    }
    return calls;
}
