// All the sources of observations together, as the hook and the session see them. Each function
// calls the member of that name in struct source, and may be called wherever that member may.
#pragma once

#include "preload/sources/source.h"

enum {
    MOST_OBSERVERS = 4
};

// One function's observers, in the order of their `before` steps. Sources go by their numbers.
struct observers {
    const struct observer *each[MOST_OBSERVERS];
    uint8_t sources[MOST_OBSERVERS];
    uint8_t count;
    uint8_t payload_source;
    uint16_t payload_room; // Zero if no source adds to its records.
};

// Returns a gate that is open whenever any of them may want a call.
const _Atomic bool *sources_find_observers(const struct api_function *function,
                                           struct observers *out);

// These keep errno. The first returns who took part, for the second.
unsigned sources_before(const struct observers *observers, struct observed_call *observed);
void sources_after(const struct observers *observers, unsigned taking_part,
                   struct observed_call *observed);
void sources_after_failure(struct observed_call *observed);
void sources_after_first_launch(struct observed_call *observed);
void sources_after_capture(struct observed_call *observed);
stack_id sources_extend_stack(stack_id stack);
uint64_t sources_after_sweep(struct encoder *encoder);
COLD_CODE size_t sources_write_payload(const struct observers *observers,
                                       const struct finished_call *call, uint8_t *out);

void sources_start(void);
void sources_flush(void);
void sources_stop(void);
void sources_after_fork(void);
void sources_after_unload(void);
