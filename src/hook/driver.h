// cutrace's own questions to the driver. They go straight to it, so they are never traced, and
// none needs or makes a context. Ask only on a thread whose own call has just returned.
#pragma once

#include "api/api.h"

#include <stdatomic.h>

// NULL if no driver is loaded, or it lacks the function.
void *driver_function(enum api_id id);
// After a dlclose, which may have unloaded the driver.
void driver_forget_functions(void);

extern _Atomic bool driver_was_described;

static inline bool driver_is_described(void)
{
    return atomic_load_explicit(&driver_was_described, memory_order_relaxed);
}

// Each posts its notes once.
void driver_describe(void);
void driver_describe_devices(void);
