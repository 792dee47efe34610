// The hook's way into this folder, and the table of which calls make and release what.
#pragma once

#include "format/memory_schema.h"
#include "preload/session/observer.h"

enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2
};

// NULL if the function does not concern the ledger.
const struct observer *memory_observer_for(const struct api_function *function);

struct call_rule {
    struct observer observer;
    uint64_t kind_set; // What a free is meant for, as bits.
    uint8_t kind;
    uint8_t key_at;  // Positions of arguments.
    uint8_t size_at; // Zero if it has none.
};

static inline const struct call_rule *rule_of(const struct observed_call *observed)
{
    return (const struct call_rule *)observed->observer;
}
