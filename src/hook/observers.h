// Finds each function's observers, and runs them around its calls.
#pragma once

#include "record/observer.h"

enum observer_source {
    OBSERVER_OF_HOOK,
    OBSERVER_OF_GPU,
    OBSERVER_OF_MEMORY,
    OBSERVER_SOURCES
};

struct observers {
    const _Atomic bool *gate; // Open if any of them may want the call. NULL if there are none.
    const struct observer *each[OBSERVER_SOURCES];
};

struct observers observers_for(const struct api_function *function);

static inline bool observers_are_wanted(const struct observers *observers)
{
    return observers->gate && atomic_load_explicit(observers->gate, memory_order_relaxed);
}

// These keep errno. The first returns a bit for each observer that took part, for the second.
unsigned observers_before(const struct observers *observers, struct observed_call *observed);
void observers_after(const struct observers *observers, unsigned taking_part,
                     struct observed_call *observed);
// Runs one step under the same protection, unless this thread is already inside one.
void observers_run(void (*step)(struct observed_call *), struct observed_call *observed);
