// Finds each function's observers, and runs them around its calls.
#pragma once

#include "preload/session/observer.h"

enum observer_source {
    OBSERVER_OF_HOOK,
    OBSERVER_OF_GPU,
    OBSERVER_OF_MEMORY,
    OBSERVER_SOURCES
};

struct observers {

    const struct observer *each[OBSERVER_SOURCES];
};

// Returns a gate that is open whenever any of them may want a call.
const _Atomic bool *observers_find(const struct api_function *function, struct observers *out);

// These keep errno. The first returns a bit for each observer that took part, for the second.
unsigned observers_before(const struct observers *observers, struct observed_call *observed);
void observers_after(const struct observers *observers, unsigned taking_part,
                     struct observed_call *observed);
// Runs one step of its own in the same way.
void observers_run(void (*step)(struct observed_call *), struct observed_call *observed);
