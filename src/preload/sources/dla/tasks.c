#include "preload/sources/dla/tasks.h"

#include "preload/sources/timing/timing.h"

enum {
    MODE_HYBRID = 0,
    MOST_HANDLES = 64
};

static _Atomic uint64_t hybrid_devices[MOST_HANDLES];

static bool replace(uint64_t old, uint64_t new)
{
    for (size_t i = 0; i < MOST_HANDLES; i++)
        if (atomic_compare_exchange_strong(&hybrid_devices[i], &(uint64_t){old}, new))
            return true;
    return false;
}

void dla_tasks_after_creating_device(struct observed_call *observed)
{
    if (observed->call.succeeded && observed_value(observed, 2) == MODE_HYBRID)
        replace(0, observed_value(observed, 1));
}

void dla_tasks_forget_device(struct observed_call *observed)
{
    replace(observed_value(observed, 0), 0);
}

void dla_tasks_before_submitting(struct observed_call *observed)
{
    uint64_t device = observed_value(observed, 0);
    if (device && replace(device, device))
        timing_before(observed);
}
