// Reaches into the libcutrace.so of this process. Without one, these do nothing.
#include "pool/pool.h"
#include "preload/budget/budget.h"
#include "switch.h"

#include <dlfcn.h>

static _Atomic uint64_t *debt_ns;
static const struct recording *state;

void inside_prepare(size_t debt_offset, size_t recording_offset)
{
    Dl_info library;
    if (!dladdr(dlvsym(RTLD_DEFAULT, "cuInit", "CUTRACE"), &library))
        return;
    debt_ns = (_Atomic uint64_t *)((char *)library.dli_fbase + debt_offset);
    state = (const struct recording *)((char *)library.dli_fbase + recording_offset);
}

// cutrace takes a short stretch without it for the job's time between two launches. What that earns
// would double the budget of the stretches with it.
void inside_take_back(double seconds)
{
    uint64_t ns = (uint64_t)(1e9 * seconds);
    if (debt_ns && ns < WORKING_GAP_NS)
        *debt_ns += ns / BUDGET_ONE_IN;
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
